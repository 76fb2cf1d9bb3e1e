// Runs cases in a started MPI job: by hand into a table, or on the orders of sm_ll-bench.
#pragma once

#include "bench/mpi/options.hpp"

namespace sm_ll::bench {

void print_table(const Options& options);

// Each rank connects to the driver and sleeps until it gets a line. It answers with a line of JSON,
// [[metric, value, hop], ...]. So the jobs of all contenders can take turns within one core state.
//   CASE BYTES                    to all ranks
//   CASE BYTES RANK RANK          to these two alone
//   meet 0 RANK RANK SENDER...    to all that it names; see meet_senders()
void serve_driver(const Options& options);

}  // namespace sm_ll::bench
