#include "channel/progress/lock.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "posix/checked.hpp"

namespace sm_ll {
namespace {

int membarrier(int command) { return static_cast<int>(syscall(SYS_membarrier, command, 0, 0)); }

// Registering takes milliseconds, so it is left until a second thread comes.
void fence_all_threads() {
  checked(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), "membarrier");
  checked(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED), "membarrier");
}

}  // namespace

void Lock::enable_with_bias() {
  enable();
  const int commands = membarrier(MEMBARRIER_CMD_QUERY);
  if (commands > 0 && (commands & MEMBARRIER_CMD_PRIVATE_EXPEDITED) != 0)
    bias_.favour(reinterpret_cast<uintptr_t>(__builtin_thread_pointer()));
}

bool Lock::take() {
  if (is_held_.load(std::memory_order_relaxed)) return false;
  if (is_held_.exchange(true, std::memory_order_acquire)) return false;  // Pairs with unlock.
  bias_.end(fence_all_threads, [](auto done) { spin_until(done); });
  is_held_by_bias_ = false;
  return true;
}

void Lock::lock_among_threads() {
  if (take()) return;
  waiting_.fetch_add(1, std::memory_order_relaxed);
  spin_until([this] { return take(); });
  waiting_.fetch_sub(1, std::memory_order_relaxed);
}

// Stands back for those who wait in lock, so that polling threads cannot starve them.
bool Lock::try_lock_among_threads() { return waiting_.load(std::memory_order_relaxed) == 0 && take(); }

}  // namespace sm_ll
