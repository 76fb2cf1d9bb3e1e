// What the transport counts. Users read these as MPI_T variables; component.cpp describes each.
#pragma once

#include <cstdint>

namespace sm_ll::openib {

struct Counters {
  uint64_t connections = 0;
  uint64_t closed_connections = 0;
  uint64_t peak_queue_pairs = 0;
  uint64_t cached_routes = 0;
  uint64_t messages_sent = 0;
  uint64_t rdma_bytes = 0;
  uint64_t copied_rdma_bytes = 0;
  uint64_t atomics = 0;
  uint64_t buffer_bytes = 0;
  uint64_t registered_bytes = 0;
};

inline Counters counters;

}  // namespace sm_ll::openib
