// The one lock of a rank's end of the node. It costs nothing unless the rank has threads, and little until a
// second thread takes it.
#pragma once

#include <sched.h>

#include "channel/plan/tuning.hpp"
#include "queues/biased_lock.hpp"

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
  for (int spins = 0; !done(); spins += spins < tuning::kSpinsForRunningPeer ? 1 : 0) {
    if (spins < tuning::kSpinsForRunningPeer) {
      relax_cpu();
    } else {
      sched_yield();
    }
  }
}

class Lock {
 public:
  void enable() { is_enabled_ = true; }
  // Also favours the calling thread. No other may know of the lock yet.
  void enable_with_bias();
  bool is_enabled() const { return is_enabled_; }

  // Succeeds if this is the only thread that has ever taken the lock. It may then hold it while it spins.
  [[gnu::always_inline]] bool try_lock_alone() {
    if (!is_enabled_) [[likely]]
      return true;
    if (!bias_.try_enter(reinterpret_cast<uintptr_t>(__builtin_thread_pointer()))) return false;
    is_held_by_bias_ = true;
    return true;
  }

  [[gnu::always_inline]] void lock() {
    if (!try_lock_alone()) lock_among_threads();
  }

  [[gnu::always_inline]] bool try_lock() { return try_lock_alone() || try_lock_among_threads(); }

  [[gnu::always_inline]] void unlock() {
    if (!is_enabled_) [[likely]]
      return;
    if (is_held_by_bias_) return bias_.leave();
    is_held_.store(false, std::memory_order_release);  // Pairs with take.
  }

  // Whether a second thread has taken it. The caller holds it.
  bool is_shared() const { return is_enabled_ && !is_held_by_bias_; }

 private:
  void lock_among_threads();
  bool try_lock_among_threads();
  bool take();

  bool is_enabled_ = false;
  bool is_held_by_bias_ = false;  // Guarded by the lock itself.
  std::atomic<bool> is_held_ = false;
  std::atomic<int> waiting_ = 0;
  Bias<> bias_;
};

// Holds the lock if Lock::try_lock_alone succeeds, for the short paths.
class LockedAlone {
 public:
  [[gnu::always_inline]] explicit LockedAlone(Lock& lock) : lock_(lock), is_held_(lock.try_lock_alone()) {}
  LockedAlone(const LockedAlone&) = delete;
  LockedAlone& operator=(const LockedAlone&) = delete;
  [[gnu::always_inline]] ~LockedAlone() {
    if (is_held_) lock_.unlock();
  }
  explicit operator bool() const { return is_held_; }

 private:
  Lock& lock_;
  bool is_held_;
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
