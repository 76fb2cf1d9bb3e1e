// The element of both lists: one cache line in its sender's share. A body that does not fit lies elsewhere.
#pragma once

#include "queues/linked_queue.hpp"

namespace sm_ll {

struct alignas(kCacheLine) Fragment {
  static constexpr size_t kDataBytes = 40;

  QueueLink<> next;
  Offset body;  // In an ack, the block that comes back in place of the one that was sent.
  uint16_t body_bytes;
  uint16_t source;
  uint16_t sequence;
  uint16_t label;
  std::byte data[kDataBytes];  // The head, and a body that fits beside it.
};

static_assert(sizeof(Fragment) == kCacheLine);

}  // namespace sm_ll
