// The sending side of the lane. The caller holds the node's lock.
#pragma once

#include "pml_sm/wire.hpp"

namespace sm_ll::lane {

// Every layout has room for this much in one message.
inline constexpr size_t kMaxEager = 4096;

inline bool is_congested(const Link& link) {
  return link.mailbox().congested.load(std::memory_order_relaxed) != 0;
}

// False if the message has to wait its turn, or the receiver wants envelopes only.
inline bool may_send_eager(const Endpoint& peer) {
  return peer.messages.empty() && !is_congested(*peer.link);
}

// The short path.
[[gnu::always_inline]] inline bool try_send_eager(Endpoint& peer, const Envelope& envelope,
                                                  const std::byte* data, size_t bytes) {
  return may_send_eager(peer) &&
         peer.link->try_send(
             Label(Kind::lane, Tag::eager), head_bytes(envelope),
             bytes, [&](std::byte * to, Stores stores) __attribute__((always_inline)) {
               copy_bytes(to, data, bytes, stores);
             });
}

// Any send. on_send_complete says that the buffer is free again and, if it is synchronous, that it was
// matched.
class Send : public RendezvousSend {
 public:
  struct Manner {
    bool is_synchronous;
    Owner owner;
  };

  // Set the cursor first. on_send_complete may be called before this returns.
  void start(Node& node, Endpoint& peer, const Envelope& envelope, size_t bytes, Manner manner);

 protected:
  ~Send() = default;

 private:
  enum class Phase : uint8_t { waiting_its_turn, pushing, announcing, announced };

  Step send_next(Link& link) override;
  void on_sent() override;
  Step push_piece(Link& link);
  Step announce(Link& link, bool is_held_back);

  Envelope envelope_{};
  Manner manner_{};
  Phase phase_ = Phase::waiting_its_turn;
  size_t bytes_ = 0;
  size_t pushed_ = 0;
};

}  // namespace sm_ll::lane
