// sm_ll's own counters, through MPI_T. Open MPI falls back silently; these show what carries the traffic.
#pragma once

#include "bench/mpi/trial.hpp"

namespace sm_ll::bench {

// Sends messages and does collectives, and records what rank 0's counters made of them: nothing under
// another transport. Starting MPI_T loads every component, so measure memory first.
void witness(Trial& trial);

}  // namespace sm_ll::bench
