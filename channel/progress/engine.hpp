// Polls the node's segment, hands each message to its handler, and runs the callbacks that are due.
#pragma once

#include <mutex>

#include "channel/progress/lock.hpp"
#include "channel/transport/receiver.hpp"

namespace sm_ll {

// Takes the messages of one Kind. It is called with the lock held.
class Handler {
 public:
  virtual void receive(Endpoint& from, const Message& message) = 0;

 protected:
  ~Handler() = default;
};

class ProgressEngine : public Callbacks {
 public:
  Lock& lock() { return lock_; }
  void listen(Kind kind, Handler& handler) { handlers_[static_cast<size_t>(kind)] = &handler; }

  // Whether a message is being delivered, so that polls do nothing for now.
  bool is_polling() const { return is_polling_; }

  // Moves a few messages each way and returns how many. The caller does not hold the lock.
  [[gnu::always_inline]] int poll() { return poll_if_free(false); }
  // The same, but it overlooks nothing that has arrived. For a caller that is about to give up the CPU.
  int poll_everywhere() { return poll_if_free(true); }

  // For a callback: whether it runs in such a poll.
  bool is_looking_everywhere() const { return is_looking_everywhere_; }

  // Takes all that is ready, and sees the transfers through that this starts. For calls that do not wait.
  int poll_ready();

  // Returns once all that had arrived before the call is dealt with, by this thread or another. Not for use
  // in a handler or a callback.
  void poll_until_quiet();

  // Receiver::look_for, if a poll would have nothing else to do. The caller holds the lock.
  template <class Take>
  [[gnu::always_inline]] Found look_for(Take&& take) {
    if (is_polling_ || !scheduled_.empty() || !deferred_.empty()) return Found::other;
    is_polling_ = true;
    const Found found = receiver_->look_for(take);
    is_polling_ = false;
    return found;
  }

  void deliver(Endpoint& from, const Message& message) const {
    handlers_[static_cast<size_t>(message.label.kind())]->receive(from, message);
  }

  // Pipelines to this rank that it can finish alone if their senders stop.
  int incoming_pipelines = 0;

 protected:
  std::optional<Receiver> receiver_;
  Mailbox* own_mailbox_ = nullptr;

 private:
  [[gnu::always_inline]] int poll_if_free(bool everywhere) {
    const std::unique_lock guard(lock_, std::try_to_lock);
    return guard && !is_polling_ ? poll_locked(everywhere) : 0;
  }

  [[gnu::always_inline]] int poll_locked(bool everywhere) {
    is_polling_ = true;
    is_looking_everywhere_ = everywhere;
    if (everywhere) receiver_->watch_all();
    int moved = receiver_->poll([this](Endpoint& from, const Message& message) { deliver(from, message); });
    if (!scheduled_.empty()) [[unlikely]]
      moved += run_scheduled();
    is_polling_ = false;
    if (!deferred_.empty()) [[unlikely]]
      moved += call_deferred();
    // What we moved may be what another of our threads naps for.
    if (moved != 0 && lock_.is_enabled()) own_mailbox_->ring();
    return moved;
  }

  int call_deferred();

  Lock lock_;
  bool is_polling_ = false;  // Stays set while a handler gives up the lock: there is only one consumer.
  bool is_looking_everywhere_ = false;
  int calls_under_way_ = 0;
  std::array<Handler*, kKinds> handlers_{};
};

}  // namespace sm_ll
