#include "pml_sm/inbox.hpp"

namespace sm_ll::lane {
namespace {

constexpr size_t kMaxSpareEntries = 256;
constexpr size_t kMaxSpareBytes = size_t{128} << 10;

}  // namespace

// Brings a held-back message into unexpected memory.
class Inbox::Fetch final : public RendezvousReceive {
 public:
  Fetch(Inbox& inbox, Unexpected& message) : inbox_(inbox), message_(message) {
    cursor = Cursor(message.data());
  }

  void on_received() override {
    inbox_.on_arrived(message_);
    delete this;
  }

 private:
  Inbox& inbox_;
  Unexpected& message_;
};

Inbox::Inbox(Node& node, Rendezvous& rendezvous, UnexpectedLimitSettings ceiling)
    : rendezvous_(rendezvous),
      limit_(node, ceiling, [this](Unexpected& message) { fetch(message); }),
      arrivals_(node.endpoints().size()) {
  node.listen(Kind::lane, *this);
}

[[gnu::flatten]] void Inbox::receive(Endpoint& from, const Message& message) {
  const Tag tag{message.label.tag()};
  if (tag == Tag::eager) [[likely]]
    return on_eager(from, message);
  if (tag == Tag::next_piece) return on_piece(from, message);
  return tag == Tag::first_piece ? on_first_piece(from, message) : on_rts(from, message);
}

[[gnu::always_inline]] inline void Inbox::on_eager(Endpoint& from, const Message& message) {
  if (!try_match_eager(message))
    keep_data(keep(from, message.head_as<Envelope>(), message.body.size()), message.body);
}

[[gnu::noinline]] void Inbox::on_first_piece(Endpoint& from, const Message& message) {
  const auto first = message.head_as<FirstPiece>();
  Arrival& arrival = arrivals_[*from.local_rank];
  arrival = {match(first.envelope, first.bytes), nullptr, 0};
  if (arrival.receive == nullptr) {
    arrival.unexpected = &keep(from, first.envelope, first.bytes);
    make_room(*arrival.unexpected);
  }
  on_piece(from, message);
}

[[gnu::noinline]] void Inbox::on_piece(Endpoint& from, const Message& message) {
  const std::span<const std::byte> piece = message.body;
  Arrival& arrival = arrivals_[*from.local_rank];
  const size_t offset = arrival.bytes_so_far;
  arrival.bytes_so_far += piece.size();
  if (Receive* receive = arrival.receive) {
    const size_t room = receive->capacity - std::min(offset, receive->capacity);
    message.move_body(receive->cursor, std::min(piece.size(), room));
    if (arrival.bytes_so_far == receive->message_bytes) receive->on_received();
  } else {
    copy_bytes(arrival.unexpected->data() + offset, piece.data(), piece.size());
    if (arrival.bytes_so_far == arrival.unexpected->bytes) on_arrived(*arrival.unexpected);
  }
}

[[gnu::noinline]] void Inbox::on_rts(Endpoint& from, const Message& message) {
  const auto rts = message.head_as<Rts>();
  if (Receive* receive = match(rts.envelope, rts.bytes)) {
    if (!rts.has_data) return rendezvous_.pull(from, rts.buffer(), receive->received_bytes(), *receive);
    rendezvous_.send_fin(from, rts.send_id);
    return complete_with(*receive, message);
  }
  Unexpected& kept = keep(from, rts.envelope, rts.bytes);
  kept.source = rts.buffer();
  rts.has_data ? keep_data(kept, message.body) : kept.free_large();
  if (rts.is_eager) limit_.hold(kept);
}

[[gnu::noinline, gnu::flatten]] void Inbox::consume(Unexpected& message, Receive& receive) {
  receive.note_match(message.pattern, message.bytes);
  switch (message.state) {
    case Unexpected::Data::arriving:
      message.claimant = &receive;
      return;
    case Unexpected::Data::at_sender:
      rendezvous_.pull(*message.peer, message.source, receive.received_bytes(), receive);
      break;
    case Unexpected::Data::here:
      rendezvous_.send_fin(*message.peer, message.source.send_id);
      receive.cursor.write(message.data(), receive.received_bytes());
      receive.on_received();
      break;
  }
  recycle(message);
}

void Inbox::discard(Matcher& matcher) {
  // A receive with no room takes each message, and so lets its sender go on.
  struct Drain final : Receive {
    void on_received() override { delete this; }
  };
  for (Matcher::Queues* queues : {&matcher.user, &matcher.library}) {
    while (Unexpected* message = queues->unexpected.oldest()) {
      queues->unexpected.remove(*message);
      consume(*message, *new Drain);
    }
  }
}

Unexpected& Inbox::keep(Endpoint& from, const Envelope& envelope, size_t bytes) {
  if (spare_.empty()) spare_.push_back(std::make_unique<Unexpected>());
  Unexpected& message = *spare_.back().release();
  spare_.pop_back();
  spare_bytes_ -= message.large_bytes;
  if (message.large_bytes != bytes) message.free_large();
  message.pattern = envelope.pattern();
  message.peer = &from;
  message.bytes = bytes;
  message.state = Unexpected::Data::at_sender;
  message.source = {};
  message.claimant = nullptr;
  queues_for(envelope).unexpected.push(message);
  return message;
}

void Inbox::make_room(Unexpected& message) {
  message.allocate();
  message.state = Unexpected::Data::arriving;
  limit_.add(message);
}

void Inbox::keep_data(Unexpected& message, std::span<const std::byte> data) {
  make_room(message);
  copy_bytes(message.data(), data.data(), data.size());
  message.state = Unexpected::Data::here;
}

void Inbox::on_arrived(Unexpected& message) {
  message.state = Unexpected::Data::here;
  if (message.claimant != nullptr) consume(message, *message.claimant);
}

void Inbox::fetch(Unexpected& message) {
  make_room(message);
  const RemoteBuffer source = std::exchange(message.source, {});
  rendezvous_.pull(*message.peer, source, message.bytes, *new Fetch(*this, message));
}

void Inbox::recycle(Unexpected& message) {
  std::unique_ptr<Unexpected> owned(&message);
  if (message.held_back.is_linked()) limit_.release(message);
  if (message.state == Unexpected::Data::here) limit_.remove(message);
  if (spare_.size() == kMaxSpareEntries) return;
  if (spare_bytes_ + message.large_bytes > kMaxSpareBytes) message.free_large();
  spare_bytes_ += message.large_bytes;
  spare_.push_back(std::move(owned));
}

}  // namespace sm_ll::lane
