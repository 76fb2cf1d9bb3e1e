#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Acquire: the status and the data. Pairs with the exchange in ompi_request_complete.
inline bool is_complete(const ompi_request_t& request) {
  return __atomic_load_n(&request.req_complete, __ATOMIC_ACQUIRE) == REQUEST_COMPLETED;
}

}  // namespace sm_ll::mca
