// How this instance of Open MPI was started and how it ends. With sessions, a process may see several.
#pragma once

namespace sm_ll::mca {

// True if the lane and the collectives must step aside: a buffer may lie in a GPU, where only Open MPI's own
// components reach it, or fault tolerance is on, which takes every request for one of ob1's.
bool needs_stock_paths();

// True if a session started it, since the next one may ask for MPI_THREAD_MULTIPLE.
bool may_gain_threads();

// Whether a communicator has ranks of another job now. Always false on Open MPI 4.1, where add_procs tells.
bool has_met_other_job();

// MPI_Finalize waits for all ranks, with progress; the last MPI_Session_finalize does not. It then calls this
// first. Call during the first add_procs.
void before_end_without_fence(void (*callback)());

}  // namespace sm_ll::mca
