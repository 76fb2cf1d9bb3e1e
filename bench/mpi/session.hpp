// Runs cases in a started MPI job: by hand into a table, or on the orders of sm_ll-bench.
#pragma once

#include "bench/mpi/options.hpp"

namespace sm_ll::bench {

// The samples of one case; none on a rank that has no part in it.
std::vector<Sample> run_case(const Case& one, int bytes, const Effort& effort);

void print_table(const Options& options);

// Each rank connects to the driver and sleeps until it gets a line "CASE BYTES". It answers with a line of
// JSON, [[metric, value, hop], ...]. So the jobs of all contenders can take turns within one core state.
void serve_driver(const Options& options);

}  // namespace sm_ll::bench
