// The fast side of a lock that favours one thread. Most programs that ask for MPI_THREAD_MULTIPLE call MPI
// from one thread only, and a locked instruction would make each send wait for the previous one's cache miss.
//
// The favoured thread says that it is inside and then checks that it is still favoured. Another thread ends
// that for good and then waits until it is not inside. The fence that both need between their two steps is
// paid for by the second alone, for all threads.
#pragma once

#include "queues/memory.hpp"

namespace sm_ll {

template <class Memory = NativeMemory>
class Bias {
 public:
  static constexpr uint64_t kNobody = 0;

  // Before any other thread can know of the lock.
  void favour(uint64_t thread) { favoured_.store(thread, std::memory_order_relaxed); }

  [[gnu::always_inline]] bool try_enter(uint64_t thread) {
    if (favoured_.load(std::memory_order_relaxed) != thread) return false;
    is_inside_.store(1, std::memory_order_relaxed);
    Memory::compiler_fence();
    if (favoured_.load(std::memory_order_relaxed) == thread) [[likely]]
      return true;
    leave();
    return false;
  }

  void leave() { is_inside_.store(0, std::memory_order_release); }  // Pairs with end.

  // Other threads call this one at a time, under the ordinary lock.
  template <class FenceAllThreads, class SpinUntil>
  void end(FenceAllThreads&& fence_all_threads, SpinUntil&& spin_until) {
    if (favoured_.load(std::memory_order_relaxed) == kNobody) return;
    favoured_.store(kNobody, std::memory_order_relaxed);
    fence_all_threads();
    spin_until([this] { return is_inside_.load(std::memory_order_acquire) == 0; });  // Pairs with leave.
  }

 private:
  typename Memory::template Atomic<uint64_t> favoured_{};
  typename Memory::template Atomic<uint32_t> is_inside_{};
};

}  // namespace sm_ll
