// How this instance of Open MPI was started and how it ends. With sessions, a process may see several.
#pragma once

#include <string_view>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

inline constexpr bool kSessionsMayBringThreads = OMPI_MAJOR_VERSION >= 5;
// Open MPI 5.0.7 calls add_procs for another job's rank only to send to it.
inline constexpr bool kOtherJobsMaySendFirst = OMPI_MAJOR_VERSION >= 5;
// ob1 hands a BTL's get the address of a buffer in a GPU, at either end.
inline constexpr bool kGetsMayNameDeviceMemory = OMPI_MAJOR_VERSION >= 5;

// The name of the PML that won, or of a wrapper around it such as monitoring.
std::string_view selected_pml();
inline bool selected_pml_uses_btls() {
  return selected_pml() != "ucx" && selected_pml() != "cm" && selected_pml() != "yalla";
}

// A buffer may lie in a GPU, where only Open MPI's own components reach it.
bool uses_gpu();

// It takes every request for one of ob1's.
bool has_fault_tolerance();

// Under fault tolerance, a request notices a death only when asked. Then it ends with an error; but a receive
// from any source goes on, and its error is returned.
int check_for_dead_peer(ompi_request_t& request);
// Whether that has found its peer dead.
bool has_lost_its_peer(const ompi_request_t& request);

bool has_threads();

// True if a session started it, since the next one may ask for MPI_THREAD_MULTIPLE.
bool may_gain_threads();

// Whether a communicator has ranks of another job now. Always false on Open MPI 4.1, where add_procs tells.
bool has_met_other_job();

// MPI_Finalize waits for all ranks, with progress; the last MPI_Session_finalize does not. It then calls this
// first. Call during the first add_procs.
void before_end_without_fence(void (*callback)());

}  // namespace sm_ll::mca
