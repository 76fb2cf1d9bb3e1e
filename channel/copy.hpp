// The copy loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace sm_ll {

// Streaming stores bypass the cache. They win when the reader does not share one with us.
enum class Stores : uint8_t { cached, streaming };

// Complete when it returns: a release store after it publishes the bytes.
void copy_streaming(std::byte* to, const std::byte* from, size_t bytes);

// memcpy, without the call for what fits a cache line.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, size_t bytes) {
  const auto both_ends = [&]<size_t kWidth>() {
    std::memcpy(to, from, kWidth);
    std::memcpy(to + bytes - kWidth, from + bytes - kWidth, kWidth);
  };
  if (bytes > 32) {
    std::memcpy(to, from, bytes);
  } else if (bytes > 16) {
    both_ends.operator()<16>();
  } else if (bytes >= 8) {
    both_ends.operator()<8>();
  } else if (bytes >= 4) {
    both_ends.operator()<4>();
  } else if (bytes > 0) {
    to[bytes / 2] = from[bytes / 2];
    both_ends.operator()<1>();
  }
}

}  // namespace sm_ll
