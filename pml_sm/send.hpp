// The sending side of the lane: eager if there is room, else a request-to-send. The caller holds the lock.
#pragma once

#include "pml_sm/wire.hpp"

namespace sm_ll::lane {

// False if the message has to wait its turn, or the receiver wants no more data from us.
[[gnu::always_inline]] inline bool may_send_eager(const Endpoint& to, uint32_t own_local_rank) {
  return !to.is_backlogged && !to.mailbox().is_throttled(own_local_rank);
}

// All of it or nothing: the rest of a message must never wait for its sender to come back.
bool try_send_eager(Endpoint& to, const Envelope& envelope, Cursor& data, size_t bytes);

// Any send. on_send_complete says that the buffer is free again and, if it is synchronous, was matched.
class Send : public RendezvousSend, private PendingSend {
 public:
  // Set the cursor first. on_send_complete may be called before this returns.
  void start(Node& node, Endpoint& to, const Envelope& envelope, size_t bytes, bool is_synchronous);

 protected:
  ~Send() = default;

 private:
  bool try_send(Endpoint& to) override;
  void on_sent() override;
  bool try_send_rts(Endpoint& to, bool is_eager, bool is_throttled);

  Envelope envelope_{};
  uint32_t own_local_rank_ = 0;
  size_t bytes_ = 0;
  bool is_synchronous_ = false;
  bool has_waited_ = false;
  bool awaits_answer_ = false;
};

}  // namespace sm_ll::lane
