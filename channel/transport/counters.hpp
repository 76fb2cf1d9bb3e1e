// What one rank has done. Users read these as MPI_T variables.
#pragma once

#include <atomic>
#include <cstdint>

namespace sm_ll {

struct Counters {
  uint64_t btl_messages = 0;
  uint64_t lane_messages = 0;
  uint64_t box_sends = 0;
  uint64_t list_sends = 0;
  uint64_t self_sends = 0;
  uint64_t single_copy_bytes = 0;
  uint64_t pipelined_bytes = 0;
  uint64_t streamed_bytes = 0;
  uint64_t pool_exhaustions = 0;
  uint64_t ack_drains = 0;
  uint64_t deferred_controls = 0;
  uint64_t naps = 0;
  uint64_t ceiling_raises = 0;
  uint64_t shared_collectives = 0;
  uint64_t message_collectives = 0;
  uint64_t guest_links = 0;
  uint64_t peak_fragments = 0;
  uint64_t segment_bytes = 0;
  uint64_t peak_unexpected_bytes = 0;  // Only for the summary, and 0 while within the limit.
};

// For a counter that threads bump outside the node's lock. It may miss a count; a locked add costs more.
inline void count_unlocked(uint64_t& counter) {
  const std::atomic_ref<uint64_t> shared(counter);
  shared.store(shared.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

}  // namespace sm_ll
