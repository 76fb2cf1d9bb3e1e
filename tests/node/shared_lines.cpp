#include "tests/node/shared_lines.hpp"

#include <cstdint>
#include <map>
#include <utility>

namespace {

std::span<const std::byte> watched;
std::map<uintptr_t, bool> is_written;  // By line.

void touch(const volatile void* address, size_t bytes, bool writes) {
  const auto first = reinterpret_cast<uintptr_t>(address);
  if (bytes == 0 || first - reinterpret_cast<uintptr_t>(watched.data()) >= watched.size()) return;
  const auto memory = std::exchange(watched, {});  // The map's code may have been compiled to call us.
  for (uintptr_t line = first / 64; line <= (first + bytes - 1) / 64; ++line) is_written[line] |= writes;
  watched = memory;
}

}  // namespace

sm_ll::test::SharedLines sm_ll::test::count_lines(std::span<const std::byte> memory,
                                                  const std::function<void()>& work) {
  is_written.clear();
  watched = memory;
  work();
  watched = {};
  SharedLines lines;
  for (const auto& [line, was_written] : is_written) ++(was_written ? lines.written : lines.read);
  return lines;
}

// The tests that use these have one thread, so the atomics need not be.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define SM_LL_ACCESSES(bytes)                                             \
  void __tsan_read##bytes(void* at) { touch(at, bytes, false); }          \
  void __tsan_write##bytes(void* at) { touch(at, bytes, true); }          \
  void __tsan_volatile_read##bytes(void* at) { touch(at, bytes, false); } \
  void __tsan_volatile_write##bytes(void* at) { touch(at, bytes, true); }

#define SM_LL_UPDATE(bits, name, result)                                                       \
  uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value, int) { \
    touch(at, sizeof(value), true);                                                            \
    return std::exchange(*at, static_cast<uint##bits##_t>(result));                            \
  }

#define SM_LL_ATOMICS(bits)                                                                        \
  SM_LL_UPDATE(bits, store, value)                                                                 \
  SM_LL_UPDATE(bits, exchange, value)                                                              \
  SM_LL_UPDATE(bits, fetch_add, *at + value)                                                       \
  SM_LL_UPDATE(bits, fetch_sub, *at - value)                                                       \
  SM_LL_UPDATE(bits, fetch_or, *at | value)                                                        \
  SM_LL_UPDATE(bits, fetch_xor, *at ^ value)                                                       \
  uint##bits##_t __tsan_atomic##bits##_load(const uint##bits##_t* at, int) {                       \
    touch(at, sizeof(*at), false);                                                                 \
    return *at;                                                                                    \
  }                                                                                                \
  bool __tsan_atomic##bits##_compare_exchange_strong(uint##bits##_t* at, uint##bits##_t* expected, \
                                                     uint##bits##_t value, int, int) {             \
    touch(at, sizeof(value), true);                                                                \
    if (*at != *expected) return *expected = *at, false;                                           \
    return *at = value, true;                                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {
SM_LL_ACCESSES(1)
SM_LL_ACCESSES(2)
SM_LL_ACCESSES(4)
SM_LL_ACCESSES(8)
SM_LL_ACCESSES(16)
SM_LL_ATOMICS(8)
SM_LL_ATOMICS(32)
SM_LL_ATOMICS(64)
void __tsan_read_range(void* at, size_t bytes) { touch(at, bytes, false); }
void __tsan_write_range(void* at, size_t bytes) { touch(at, bytes, true); }
void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit() {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_atomic_thread_fence(int) {}
void __tsan_atomic_signal_fence(int) {}
}
