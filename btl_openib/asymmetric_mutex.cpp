#include "btl_openib/asymmetric_mutex.hpp"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <thread>

namespace sm_ll::openib {
namespace {

bool membarrier(int command) { return syscall(SYS_membarrier, command, 0, 0) == 0; }

// Registering takes milliseconds, which a job that never connects is spared.
bool has_membarrier() {
  static const bool registered = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
  return registered;
}

}  // namespace

AsymmetricMutex::HelperLock::HelperLock(AsymmetricMutex& mutex) : mutex_(mutex) {
  const bool needs_barrier = has_membarrier();
  mutex_.mutex_.lock();
  mutex_.needs_mutex_.store(true, std::memory_order_relaxed);
  // After this, either the application sees that flag or we see its own.
  if (needs_barrier) membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED);
  while (mutex_.application_inside_.load(std::memory_order_acquire)) {  // Pairs with the release in unlock().
    std::this_thread::sleep_for(std::chrono::microseconds(10));         // It may need our core to get out.
  }
}

AsymmetricMutex::HelperLock::~HelperLock() {
  mutex_.needs_mutex_.store(!has_membarrier(), std::memory_order_release);  // Pairs with lock()'s acquire.
  mutex_.mutex_.unlock();
}

}  // namespace sm_ll::openib
