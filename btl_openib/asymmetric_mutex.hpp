// Excludes the application from the connector's thread, at no cost to an application without threads: that
// only stores a flag and loads another. The connector, which comes seldom, pays for both with membarrier(2).
#pragma once

#include <atomic>
#include <mutex>

namespace sm_ll::openib {

class AsymmetricMutex {
 public:
  // `threads` says whether several of the application's threads may call lock() at once.
  explicit AsymmetricMutex(const bool& threads) : threads_(threads) {}

  void lock() {
    if (!threads_) [[likely]] {
      application_inside_.store(true, std::memory_order_relaxed);
      std::atomic_signal_fence(std::memory_order_seq_cst);  // HelperLock's membarrier makes this a full one.
      if (!needs_mutex_.load(std::memory_order_acquire)) return;    // Pairs with the release in ~HelperLock.
      application_inside_.store(false, std::memory_order_release);  // as in unlock()
    }
    mutex_.lock();
  }

  void unlock() {
    if (application_inside_.load(std::memory_order_relaxed)) [[likely]] {
      application_inside_.store(false, std::memory_order_release);  // Pairs with the acquire in HelperLock.
    } else {
      mutex_.unlock();
    }
  }

  // How the one helper thread locks it.
  class HelperLock {
   public:
    explicit HelperLock(AsymmetricMutex& mutex);
    HelperLock(const HelperLock&) = delete;
    HelperLock& operator=(const HelperLock&) = delete;
    ~HelperLock();

   private:
    AsymmetricMutex& mutex_;
  };

 private:
  const bool& threads_;
  std::atomic<bool> application_inside_ = false;
  std::atomic<bool> needs_mutex_ = true;  // Stays set where the kernel refuses membarrier.
  std::mutex mutex_;
};

}  // namespace sm_ll::openib
