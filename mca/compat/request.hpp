// What our kinds of request share.
#pragma once

#include <atomic>
#include <span>
#include <utility>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

inline bool is_inactive(const ompi_request_t& request) { return request.req_state == OMPI_REQUEST_INACTIVE; }

// Acquire: the status and the data. Pairs with the fence in complete.
inline bool is_complete(const ompi_request_t& request) {
  return __atomic_load_n(&request.req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED;
}

// Open MPI's own exchange is no release on aarch64, in 4.1 or in 5.0.
inline void complete(ompi_request_t& request) {
  std::atomic_thread_fence(std::memory_order_release);  // Pairs with is_complete.
  ompi_request_complete(&request, true);
}

// For a request of ob1, which recycles them with the wrapper in place. Relaxed: every thread stores the same.
inline void wrap_cancel(ompi_request_t& request, ompi_request_cancel_fn_t wrapper,
                        std::atomic<ompi_request_cancel_fn_t>& wrapped) {
  if (request.req_cancel != wrapper)
    wrapped.store(std::exchange(request.req_cancel, wrapper), std::memory_order_relaxed);
}

// The body of a req_start: it may be given requests of other kinds, which differ in their req_free.
template <class Start>
int start_each(std::span<ompi_request_t*> requests, ompi_request_free_fn_t own_free, Start&& start_own) {
  for (ompi_request_t*& request : requests) {
    // MPI_Startall passes on the requests for MPI_PROC_NULL that lie between others.
    if (request == nullptr || request->req_type != OMPI_REQUEST_PML) continue;
    const int error = request->req_free == own_free ? start_own(*request) : request->req_start(1, &request);
    if (error != OMPI_SUCCESS) return error;
  }
  return OMPI_SUCCESS;
}

}  // namespace sm_ll::mca
