// The components' counters, read through MPI_T. Open MPI falls back silently; these prove who did the work.
#pragma once

#include <cstdint>
#include <string>

namespace sm_ll::mpi_test {

// A counter counts from the time that its handle is made, so the handles last from MPI_Init to MPI_Finalize.
void open_counters(int thread_level);
void close_counters();

// This rank's value, or 0 if there is no such variable. "naps" is short for "btl_sm_ll_naps".
uint64_t counter(const std::string& name);

// Whether --nonzero names this counter, that is, whether the job claims to use the part that it counts.
bool claims(const std::string& name);

// For a job that does not use the components at all, this is false and the tests ask nothing of counters.
bool claims_sm_ll();

}  // namespace sm_ll::mpi_test
