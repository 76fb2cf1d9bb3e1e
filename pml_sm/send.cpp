#include "pml_sm/send.hpp"

#include "channel/transport/split.hpp"

namespace sm_ll::lane {

bool try_send_eager(Endpoint& to, const Envelope& envelope, Cursor& data, size_t bytes) {
  Sender& sender = *to.sender;
  const auto send = [&](Tag tag, const auto& head, size_t piece) __attribute__((always_inline)) {
    return sender.try_send(to, {Kind::lane, tag}, head_bytes(head), piece,
                           [&](std::byte* place, Stores stores) { data.read(place, piece, stores); });
  };
  if (bytes <= sender.plan().pool.block_bytes) return send(Tag::eager, envelope, bytes);

  const size_t piece = sender.plan().piece_bytes(bytes);
  if (!sender.has_room(to, (bytes + piece - 1) / piece, piece, false)) return false;
  bool is_sent = send(Tag::first_piece, FirstPiece{envelope, static_cast<uint32_t>(bytes)}, piece);
  for (size_t at = piece; is_sent && at < bytes; at += piece)
    is_sent = send(Tag::next_piece, NoHead{}, std::min(piece, bytes - at));
  if (!is_sent) throw std::logic_error("the pool refused room that it had promised");
  return true;
}

void Send::start(Node& node, Endpoint& to, const Envelope& envelope, size_t bytes, bool is_synchronous) {
  envelope_ = envelope;
  own_local_rank_ = node.local_rank();
  bytes_ = bytes;
  is_synchronous_ = is_synchronous;
  has_waited_ = to.is_backlogged;
  awaits_answer_ = false;
  node.backlog().send(to, *this);
}

bool Send::try_send(Endpoint& to) {
  const bool is_eager = !is_synchronous_ && bytes_ <= to.sender->plan().max_eager_bytes;
  const bool is_throttled = to.mailbox().is_throttled(own_local_rank_);
  const bool has_waited = std::exchange(has_waited_, true);
  if (is_eager && !is_throttled) {
    if (try_send_eager(to, envelope_, cursor, bytes_)) return true;
    // In a long queue of small messages, the peer's next answer brings room sooner than CMA would move them.
    if (has_waited && bytes_ <= kMinBlockBytes && !holds_no_body(to)) return false;
  }
  return awaits_answer_ = try_send_rts(to, is_eager, is_throttled);
}

bool Send::try_send_rts(Endpoint& to, bool is_eager, bool is_throttled) {
  Rts rts{envelope_, is_eager, is_eager && !is_throttled,  false,
          0,         bytes_,   to_id(cursor.contiguous()), to_id<RendezvousSend>(this)};
  const auto send = [&](size_t bytes) {
    return to.sender->try_send(to, {Kind::lane, Tag::rts}, head_bytes(rts), bytes,
                               [&](std::byte* place, Stores stores) { cursor.read(place, bytes, stores); });
  };
  rts.has_data = is_synchronous_ && !is_throttled && bytes_ <= to.sender->plan().max_rts_data_bytes;
  if (rts.has_data && send(bytes_)) return true;
  rts.has_data = false;
  return send(0);
}

void Send::on_sent() {
  if (!awaits_answer_) on_send_complete();
}

}  // namespace sm_ll::lane
