#include "pml_sm/send.hpp"

namespace sm_ll::lane {
namespace {

// Up to here, asking first would cost more than a possible copy into unexpected memory.
size_t largest_pushed(const Layout& layout) { return 2 * layout.largest_body(); }

}  // namespace

void Send::start(Node& node, Peer& peer, const Envelope& envelope, size_t bytes, Manner manner) {
  envelope_ = envelope;
  manner_ = manner;
  phase_ = Phase::waiting_its_turn;
  bytes_ = bytes;
  pushed_ = 0;
  node.enqueue(peer, peer.messages, *this);
}

Outbound::Step Send::send_next(Link& link) {
  if (phase_ == Phase::announced) return Export::send_next(link);
  if (phase_ == Phase::pushing) return push_piece(link);
  if (manner_.is_synchronous || bytes_ > largest_pushed(link.channel().layout()))
    return announce(link, false);
  if (is_congested(link)) return announce(link, true);
  const Step step = push_piece(link);
  // Peers outside MPI hold our large fragments. This one can still ask for the data, and get the last one.
  return step == Step::no_room && link.is_starved() ? announce(link, true) : step;
}

void Send::on_sent() {
  if (phase_ == Phase::announcing) {
    phase_ = Phase::announced;
  } else {
    on_taken();
  }
}

Outbound::Step Send::push_piece(Link& link) {
  const size_t bytes = std::min(bytes_ - pushed_, piece_size(bytes_, link));
  const auto send = [&](Tag tag, const auto& head) {
    return link.try_send(Label(Kind::lane, tag), head_bytes(head), bytes,
                         [&](std::byte* to, Stores stores) { cursor.read(to, bytes, stores); });
  };
  const bool is_sent = bytes == bytes_ ? send(Tag::whole, envelope_)
                       : pushed_ == 0
                           ? send(Tag::first_piece, FirstPiece{envelope_, static_cast<uint32_t>(bytes_)})
                           : send(Tag::next_piece, NoHead{});
  if (!is_sent) return Step::no_room;
  phase_ = Phase::pushing;
  pushed_ += bytes;
  return pushed_ == bytes_ ? Step::sent_all : Step::sent_part;
}

Outbound::Step Send::announce(Link& link, bool is_held_back) {
  const bool has_data = bytes_ <= kLargestWhole && !is_held_back && !is_congested(link);
  const Announcement announcement{envelope_,          manner_.owner, is_held_back,
                                  has_data,           bytes_,        to_id(cursor.contiguous()),
                                  to_id<Export>(this)};
  const size_t bytes = has_data ? bytes_ : 0;
  if (!link.try_send(Label(Kind::lane, Tag::announcement), head_bytes(announcement), bytes,
                     [&](std::byte* to, Stores stores) { cursor.read(to, bytes, stores); })) {
    return Step::no_room;
  }
  phase_ = Phase::announcing;
  return Step::sent_all;
}

}  // namespace sm_ll::lane
