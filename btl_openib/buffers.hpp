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
inline constexpr size_t kLargestMessage = 16 * 1024 + 512;
inline constexpr size_t kSmallMessage = 1024;
inline constexpr size_t kLeastBufferBytes = 64 * 1024;

// Takes at most half of the locked-memory limit, if it can, leaving the rest to queues and windows.
size_t affordable_bytes(size_t wanted_bytes, size_t locked_limit);

// How many small and large send buffers one connection holds.
using Share = std::array<uint32_t, 2>;

class Buffers {
 public:
  // A sixteenth goes to small send buffers. Of the large buffers, a fifth send and the rest receive.
  explicit Buffers(size_t bytes);

  std::span<std::byte> memory() const { return {mapping_.get(), mapping_.get_deleter().bytes}; }
  size_t receive_count() const { return receive_count_; }
  std::byte* receive_buffer(size_t index) const { return mapping_.get() + index * kLargestMessage; }

  // Null once the share has reached a quarter of what is still free, so that peers which have stopped
  // receiving leave room for the others.
  std::byte* take(size_t bytes, Share& share) {
    const size_t size_class = bytes > kSmallMessage ? 1 : 0;
    std::vector<std::byte*>& free = free_[size_class];
    if (4 * size_t{share[size_class]} >= free.size()) return nullptr;
    ++share[size_class];
    std::byte* buffer = free.back();
    free.pop_back();
    return buffer;
  }

  void give_back(std::byte* buffer, Share& share) {
    const size_t size_class = buffer < first_small_ ? 1 : 0;
    --share[size_class];
    free_[size_class].push_back(buffer);
  }

 private:
  paths::Mapping mapping_;
  size_t receive_count_;
  std::byte* first_small_;
  std::array<std::vector<std::byte*>, 2> free_;
};

}  // namespace sm_ll::openib
