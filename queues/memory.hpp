// The structures in this folder are templates on their atomics, so that the model checker runs this code.
// All start out valid as zeroed memory, and hold offsets, never pointers: each process maps them elsewhere.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace sm_ll {

inline constexpr size_t kCacheLine = 64;
// Prefetchers fetch lines in pairs, so words with different writers stay this far apart.
inline constexpr size_t kLinePair = 128;

constexpr size_t round_up(size_t value, size_t unit) { return (value + unit - 1) / unit * unit; }
constexpr size_t round_down(size_t value, size_t unit) { return value / unit * unit; }

struct NativeMemory {
  template <class T>
  using Atomic = std::atomic<T>;

  static void compiler_fence() { std::atomic_signal_fence(std::memory_order_seq_cst); }
  static void fence(std::memory_order order) { std::atomic_thread_fence(order); }
};

static_assert(std::atomic<uint64_t>::is_always_lock_free, "a lock would be private to one process");

// Takes cache lines from their readers by overwriting a byte of each, at place(index). Misses overlap only if
// their stores come this close together, and a prefetch leaves a shared line shared.
template <class Place>
[[gnu::always_inline]] inline void claim_lines(size_t count, Place&& place) {
#pragma GCC unroll 1
  for (size_t index = 0; index < count; ++index)
    *static_cast<volatile std::byte*>(place(index)) = std::byte{};
}

}  // namespace sm_ll
