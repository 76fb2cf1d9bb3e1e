#include "pml_sm/send.hpp"

namespace sm_ll::lane {
namespace {

// An rts cannot be cut, so it must not need one of the few large fragments.
constexpr size_t kLargestAnnouncedData = 1024;

// Up to here, asking first would cost more than a possible copy into unexpected memory.
size_t largest_pushed(const Layout& layout) { return 2 * layout.largest_body(); }

}  // namespace

void Send::start(Node& node, Endpoint& peer, const Envelope& envelope, size_t bytes, Manner manner) {
  envelope_ = envelope;
  manner_ = manner;
  phase_ = Phase::waiting_its_turn;
  bytes_ = bytes;
  pushed_ = 0;
  node.enqueue(peer, peer.messages, *this);
}

Outbound::Step Send::send_next(Link& link) {
  if (phase_ == Phase::announced) return RendezvousSend::send_next(link);
  if (phase_ == Phase::pushing) return push_piece(link);
  if (manner_.is_synchronous || bytes_ > largest_pushed(link.channel().layout()))
    return announce(link, false);
  return is_congested(link) ? announce(link, true) : push_piece(link);
}

void Send::on_sent() {
  if (phase_ == Phase::announcing) {
    phase_ = Phase::announced;
  } else {
    on_send_complete();
  }
}

Outbound::Step Send::push_piece(Link& link) {
  const auto sent =
      link.try_send_piece(std::min(bytes_ - pushed_, piece_size(bytes_, link)), [&](size_t bytes) {
        const auto send = [&](Tag tag, const auto& head) {
          return link.try_send({Kind::lane, tag}, head_bytes(head), bytes,
                               [&](std::byte* to, Stores stores) { cursor.read(to, bytes, stores); });
        };
        if (bytes == bytes_) return send(Tag::eager, envelope_);
        if (pushed_ == 0) return send(Tag::first_piece, FirstPiece{envelope_, static_cast<uint32_t>(bytes_)});
        return send(Tag::next_piece, NoHead{});
      });
  if (!sent) return Step::no_room;
  phase_ = Phase::pushing;
  pushed_ += *sent;
  return pushed_ == bytes_ ? Step::sent_all : Step::sent_part;
}

Outbound::Step Send::announce(Link& link, bool is_held_back) {
  const bool has_data = bytes_ <= kLargestAnnouncedData && !is_held_back && !is_congested(link);
  const Rts rts{envelope_,
                manner_.owner,
                is_held_back,
                has_data,
                bytes_,
                to_id(cursor.contiguous()),
                to_id<RendezvousSend>(this)};
  const size_t bytes = has_data ? bytes_ : 0;
  if (!link.try_send(Label(Kind::lane, Tag::rts), head_bytes(rts), bytes,
                     [&](std::byte* to, Stores stores) { cursor.read(to, bytes, stores); })) {
    return Step::no_room;
  }
  phase_ = Phase::announcing;
  return Step::sent_all;
}

}  // namespace sm_ll::lane
