#include "mca/patches/dynamic_windows.hpp"

#include <utility>

namespace sm_ll::mca {
namespace {

constexpr uint64_t kExclusive = uint64_t{1} << 63;
constexpr uint64_t kFromLockToLength = 16;

// The exclusive lock that this thread asked for last, and the one under which it then read a length.
thread_local RemoteWord locked;
thread_local RemoteWord region_lock;

thread_local bool creating_dynamic_window = false;

}  // namespace

bool is_creating_dynamic_window() { return creating_dynamic_window; }
void note_creating_dynamic_window(bool creating) { creating_dynamic_window = creating; }

void note_compare_and_swap(RemoteWord word, uint64_t expected, uint64_t value) {
  locked = expected == 0 && value == kExclusive ? word : RemoteWord{};
  region_lock = {};
}

void note_window_get(RemoteWord start, size_t bytes) {
  const RemoteWord lock{start.endpoint, start.address - kFromLockToLength};
  region_lock = bytes == sizeof(uint64_t) && lock == std::exchange(locked, {}) ? lock : RemoteWord{};
}

uint64_t bits_to_hide(RemoteWord word, uint64_t operand) {
  if (word == locked) locked = {};
  if (word != region_lock) return 0;
  region_lock = {};
  return operand == 1 ? kExclusive : 0;
}

}  // namespace sm_ll::mca
