#include "channel/progress/engine.hpp"

namespace sm_ll {

int ProgressEngine::poll_ready() {
  // The bound is for peers that never stop sending. It is more than a peer's fair part of its pool.
  constexpr int kMaxBusyPolls = 1024;
  int moved = 0;
  for (int polls = 0;; ++polls) {
    const std::unique_lock guard(lock_, std::try_to_lock);
    if (!guard || is_polling_) return moved;
    const int now = poll_locked(true);
    moved += now;
    if (incoming_pipelines == 0 && (now == 0 || polls >= kMaxBusyPolls)) return moved;
  }
}

void ProgressEngine::poll_until_quiet() {
  constexpr int kMaxBusyPolls = 1 << 16;  // More than all of one peer's messages in flight, at any budget.
  int busy_polls = 0;
  spin_until([&] {
    const std::lock_guard guard(lock_);
    return !is_polling_ && calls_under_way_ == 0 && (poll_locked(true) == 0 || ++busy_polls == kMaxBusyPolls);
  });
}

int ProgressEngine::call_deferred() {
  int made = 0;
  for (; !deferred_.empty(); ++made) {
    DeferredCallback& callback = take_front(deferred_);
    ++calls_under_way_;
    {
      const Unlocked unlocked(lock_);
      callback.call();
    }
    --calls_under_way_;
  }
  return made;
}

}  // namespace sm_ll
