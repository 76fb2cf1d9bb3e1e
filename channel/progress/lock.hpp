// The one lock of a rank's end of the node. It costs nothing unless the rank has threads.
#pragma once

#include <sched.h>

#include <atomic>

namespace sm_ll {

inline void relax_cpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// For a short wait on someone who is not waiting for anything, but may be off the CPU.
template <class Done>
void spin_until(Done&& done) {
  constexpr int kSpinsBeforeYield = 256;
  for (int spins = 0; !done(); spins += spins < kSpinsBeforeYield ? 1 : 0) {
    if (spins < kSpinsBeforeYield) {
      relax_cpu();
    } else {
      sched_yield();
    }
  }
}

class Lock {
 public:
  void enable() { is_enabled_ = true; }
  bool is_enabled() const { return is_enabled_; }

  void lock() {
    if (!is_enabled_ || take()) return;
    waiting_.fetch_add(1, std::memory_order_relaxed);
    spin_until([this] { return take(); });
    waiting_.fetch_sub(1, std::memory_order_relaxed);
  }

  // Stands back for those who wait in lock, so that polling threads cannot starve them.
  bool try_lock() { return !is_enabled_ || (waiting_.load(std::memory_order_relaxed) == 0 && take()); }

  void unlock() {
    if (is_enabled_) is_held_.store(false, std::memory_order_release);  // Pairs with take.
  }

 private:
  bool take() {
    return !is_held_.load(std::memory_order_relaxed) &&
           !is_held_.exchange(true, std::memory_order_acquire);  // Pairs with unlock.
  }

  bool is_enabled_ = false;
  std::atomic<bool> is_held_ = false;
  std::atomic<int> waiting_ = 0;
};

// Gives the lock up for a call into code that may call back.
class Unlocked {
 public:
  explicit Unlocked(Lock& lock) : lock_(lock) { lock_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { lock_.lock(); }

 private:
  Lock& lock_;
};

}  // namespace sm_ll
