// A rank's message buffers: one mapping of a fixed size, whatever the number of peers.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "paths/posix.hpp"

namespace sm_ll::openib {

// 16 KiB of data and its header. Up to there, a rendezvous would add half as many packets again.
inline constexpr size_t kMaxMessage = 16 * 1024 + 512;
inline constexpr size_t kMaxSmallMessage = 1024 + 64;
inline constexpr size_t kMinBufferBytes = 64 * 1024;

// Takes at most half of the locked-memory limit, if it can, leaving the rest to queues and windows.
size_t affordable_bytes(size_t wanted_bytes, size_t locked_limit);

// How many small and large send buffers one peer's messages, or its windows, hold.
using Share = std::array<uint32_t, 2>;

// Equal buffers in a row.
struct BufferRow {
  std::byte* start = nullptr;
  size_t bytes_each = 0;
  size_t count = 0;

  std::byte* at(size_t index) const { return start + index * bytes_each; }
  std::byte* end() const { return at(count); }
};

class Buffers {
 public:
  // Small buffers get a quarter to receive and a sixteenth to send. Of the large ones, a quarter send.
  explicit Buffers(size_t bytes);

  std::span<std::byte> memory() const { return {mapping_.get(), mapping_.get_deleter().bytes}; }
  const BufferRow& small_receives() const { return small_receives_; }
  const BufferRow& large_receives() const { return large_receives_; }

  // Null once the share has reached a quarter of what is still free, so that peers which have stopped
  // receiving leave room for the others.
  std::byte* take(size_t bytes, Share& share) {
    const size_t size_class = bytes > kMaxSmallMessage ? 1 : 0;
    std::vector<std::byte*>& free = free_[size_class];
    if (4 * size_t{share[size_class]} >= free.size()) return nullptr;
    ++share[size_class];
    std::byte* buffer = free.back();
    free.pop_back();
    return buffer;
  }

  void give_back(std::byte* buffer, Share& share) {
    const size_t size_class = buffer < small_receives_.start ? 1 : 0;
    --share[size_class];
    free_[size_class].push_back(buffer);
  }

 private:
  paths::Mapping mapping_;
  BufferRow large_receives_;  // The large send buffers follow,
  BufferRow small_receives_;  // and the small ones.
  std::array<std::vector<std::byte*>, 2> free_;
};

}  // namespace sm_ll::openib
