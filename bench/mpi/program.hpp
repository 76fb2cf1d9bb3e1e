// The benchmark program from start to end, for main() and for the Python binding.
#pragma once

#include "bench/mpi/catalog.hpp"

namespace sm_ll::bench {

// Starts and ends MPI, unless the caller has started it. Returns the exit status.
int run_program(int argc, char** argv, Catalog catalog);

}  // namespace sm_ll::bench
