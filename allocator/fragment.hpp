// The unit of the pool and of both lists. It always lies in its sender's part of the segment.
#pragma once

#include <cstring>

#include "queues/linked_queue.hpp"

namespace sm_ll {

struct alignas(kCacheLine) Fragment {
  static constexpr size_t kInlineBytes = 40;

  QueueLink<> next;
  uint32_t boxed_before;  // How far this pair's box had been written, to keep their order.
  uint16_t body_bytes;
  uint16_t source;
  uint16_t destination;
  uint8_t size_class;
  uint8_t box;  // 1 + the receiver's box that the sender has claimed, or 0.
  uint16_t label;
  uint8_t head_bytes;
  alignas(uint64_t) std::byte head[kInlineBytes];

  // A small body shares the first line; another starts on the next.
  std::byte* body() {
    return size_t{head_bytes} + body_bytes <= kInlineBytes ? head + head_bytes
                                                           : reinterpret_cast<std::byte*>(this + 1);
  }

  void shrink_body(size_t bytes) {
    const std::byte* before = body();
    body_bytes = static_cast<uint16_t>(bytes);
    if (body() != before) std::memcpy(body(), before, bytes);
  }
};

static_assert(sizeof(Fragment) == kCacheLine);

}  // namespace sm_ll
