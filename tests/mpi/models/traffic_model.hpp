// A random point-to-point program whose every match is checked against MPI's rules.
#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>

namespace sm_ll::mpi_test {

// The caller attaches this much space for buffered sends, for each thread that runs the program.
inline constexpr size_t kTrafficBsendBytes = size_t{1} << 20;

// It duplicates `evens_and_odds`, or else makes such an intercommunicator.
void run_random_traffic(uint64_t key, int rounds, MPI_Comm parent, MPI_Comm evens_and_odds = MPI_COMM_NULL);

}  // namespace sm_ll::mpi_test
