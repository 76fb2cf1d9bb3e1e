// The copy loops.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include "channel/plan/tuning.hpp"
#include "queues/memory.hpp"

namespace sm_ll {

// Streaming stores bypass the cache. They win when the reader does not share one with us.
enum class Stores : uint8_t { cached, streaming };

// Complete when it returns: a release store after it publishes the bytes.
void copy_streaming(std::byte* to, const std::byte* from, size_t bytes);

// The plan's choice of this name, for the whole process. Relaxed: either value copies the right bytes.
[[gnu::visibility("default")]] extern std::atomic<bool> has_small_cache_domains_;
inline bool has_small_cache_domains() { return has_small_cache_domains_.load(std::memory_order_relaxed); }
inline void use_own_copy_loops(bool wanted) {
  has_small_cache_domains_.store(wanted, std::memory_order_relaxed);
}

// memcpy, for at least kMinLongCopy bytes. It may prefetch as many at `next`.
void copy_long(std::byte* to, const std::byte* from, size_t bytes, const std::byte* next = nullptr);

inline bool is_worth_handing_back(size_t bytes) {
  return bytes >= tuning::kMinLongCopy && has_small_cache_domains();
}

// For the only reader of a buffer that is about to be written again. These processors move a line whole to
// a core that keeps modifying it; one that is merely read gets shared, and then costs its writer three to
// five times as much to take back.
inline void hand_back(const std::byte* start, size_t bytes) {
  if (!is_worth_handing_back(bytes)) return;
  claim_lines(round_up(bytes, kCacheLine) / kCacheLine,
              [start](size_t line) { return const_cast<std::byte*>(start) + line * kCacheLine; });
}

// Both in one pass, where that is worth it.
void copy_and_hand_back(std::byte* to, const std::byte* from, size_t bytes, const std::byte* next);

// For data from another core, which would otherwise be asked for only when the copy begins.
[[gnu::always_inline]] inline void prefetch_start(std::span<const std::byte> data) {
  constexpr size_t kBesideItsFlag = 40;
  if (data.size() <= kBesideItsFlag) return;
  for (size_t at = 0; at < std::min(data.size(), tuning::kMaxPrefetchedBytes); at += kCacheLine)
    __builtin_prefetch(&data[at]);
}

// memcpy, without the call for what fits a cache line.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, size_t bytes) {
  const auto both_ends = [&]<size_t kWidth>() __attribute__((always_inline)) {
    std::memcpy(to, from, kWidth);
    std::memcpy(to + bytes - kWidth, from + bytes - kWidth, kWidth);
  };
  if (bytes > 32) {
    bytes < tuning::kMinLongCopy ? void(std::memcpy(to, from, bytes)) : copy_long(to, from, bytes);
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

[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from, size_t bytes,
                                              Stores stores) {
  if (stores == Stores::streaming) return copy_streaming(to, from, bytes);
  copy_bytes(to, from, bytes);
}

}  // namespace sm_ll
