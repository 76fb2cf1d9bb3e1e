// What waits for room. It is tried again only when room has come back, a few peers at a time, so a poll costs
// the same however many peers wait. The caller holds the node's lock.
#pragma once

#include <deque>
#include <functional>

#include "channel/transport/sender.hpp"

namespace sm_ll {

class Backlog final : private ProgressCallback {
 public:
  // `connect` gives an endpoint of another job a sender, unless that must be tried again later.
  Backlog(Callbacks& callbacks, Counters& counters, std::function<void(Endpoint&)> connect)
      : callbacks_(callbacks), counters_(counters), connect_(std::move(connect)) {}

  void start(Sender& home) { home_ = &home; }

  // Null if it must be tried again later.
  Sender* sender_for(Endpoint& to) {
    if (to.sender == nullptr) [[unlikely]]
      connect_(to);
    return to.sender;
  }

  // The sender, if a message sent now would overtake none that waits.
  Sender* clear_path(Endpoint& to) { return to.is_backlogged ? nullptr : sender_for(to); }

  // Sends it now, or from a later poll after all that waits for this peer.
  void send(Endpoint& to, PendingSend& message) {
    if (clear_path(to) != nullptr && message.try_send(to)) return message.on_sent();
    add(to, to.messages, message);
  }

  // Never refused: without room, a copy waits in private memory. A control message does not wait for data.
  template <MessageHead Head>
  void post(Endpoint& to, Label label, const Head& head, Priority priority,
            std::span<const std::byte> body = {}) {
    Sender* sender = priority == Priority::control && to.controls.empty() ? sender_for(to) : clear_path(to);
    const auto fill = [&](std::byte* place, Stores stores) {
      copy_bytes(place, body.data(), body.size(), stores);
    };
    if (sender == nullptr || !sender->try_send(to, label, head_bytes(head), body.size(), fill, priority))
      post_later(to, label, head_bytes(head), body, priority);
  }

  bool is_empty() const { return waiting_.empty(); }

 private:
  void post_later(Endpoint& to, Label label, std::span<const std::byte> head, std::span<const std::byte> body,
                  Priority priority);
  void add(Endpoint& to, Fifo<PendingSend>& queue, PendingSend& message);
  int run() override;
  int flush(Endpoint& to);

  Callbacks& callbacks_;
  Counters& counters_;
  std::function<void(Endpoint&)> connect_;
  Sender* home_ = nullptr;
  std::deque<Endpoint*> waiting_;
  size_t waiting_of_other_jobs_ = 0;
  size_t untried_ = 0;  // The first so many have not been tried since room came back.
  uint64_t returns_seen_ = 0;
};

}  // namespace sm_ll
