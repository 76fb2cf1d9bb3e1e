// The receiving side of the lane: matches arrivals with receives. The caller holds the node's lock.
#pragma once

#include "pml_sm/contexts.hpp"
#include "pml_sm/unexpected_limit.hpp"

namespace sm_ll::lane {

class Inbox final : private Handler {
 public:
  Inbox(Node& node, Rendezvous& rendezvous, UnexpectedLimitSettings ceiling);

  // Set its pattern, capacity and cursor first. It may complete before this returns.
  void post(Matcher& matcher, Receive& receive) {
    Matcher::Queues& queues = matcher.for_tag(receive.pattern.tag());
    Unexpected* message = queues.unexpected.find(receive.pattern);
    if (message == nullptr) return queues.posted.push(receive);
    queues.unexpected.remove(*message);
    consume(*message, receive);
  }

  // Gives a message of Tag::eager to its receive, if that is posted.
  [[gnu::always_inline]] static bool try_match_eager(const Message& message) {
    Receive* receive = match(message.head_as<Envelope>(), message.body.size());
    if (receive != nullptr) complete_with(*receive, message);
    return receive != nullptr;
  }

  // For a message that is in no queue any more.
  void consume(Unexpected& message, Receive& receive);

  // Drops the messages of a freed communicator that nobody received.
  void discard(Matcher& matcher);

 private:
  // A pushed message of several pieces. A peer sends one at a time.
  struct Arrival {
    Receive* receive = nullptr;
    Unexpected* unexpected = nullptr;
    size_t bytes_so_far = 0;
  };
  class Fetch;

  static Matcher::Queues& queues_for(const Envelope& envelope) {
    return Contexts::of(envelope).matcher.for_tag(envelope.pattern().tag());
  }

  // The posted receive that takes this message, if there is one.
  [[gnu::always_inline]] static Receive* match(const Envelope& envelope, size_t bytes) {
    const Pattern pattern = envelope.pattern();
    auto& posted = queues_for(envelope).posted;
    if (Receive* receive = posted.find(pattern)) {
      posted.remove(*receive);
      receive->note_match(pattern, bytes);
      return receive;
    }
    return nullptr;
  }

  [[gnu::always_inline]] static void complete_with(Receive& receive, const Message& message) {
    message.move_body(receive.cursor, receive.received_bytes());
    receive.on_received();
  }

  void receive(Endpoint& from, const Message& message) override;
  void on_eager(Endpoint& from, const Message& message);
  void on_first_piece(Endpoint& from, const Message& message);
  void on_piece(Endpoint& from, const Message& message);
  void on_rts(Endpoint& from, const Message& message);

  Unexpected& keep(Endpoint& from, const Envelope& envelope, size_t bytes);
  void make_room(Unexpected& message);
  void keep_data(Unexpected& message, std::span<const std::byte> data);
  void on_arrived(Unexpected& message);
  void fetch(Unexpected& message);
  void recycle(Unexpected& message);

  Rendezvous& rendezvous_;
  UnexpectedLimit limit_;
  std::vector<Arrival> arrivals_;  // By member.
  std::vector<std::unique_ptr<Unexpected>> spare_;
  size_t spare_bytes_ = 0;  // In their large buffers.
};

}  // namespace sm_ll::lane
