#include "channel/rendezvous/outgoing.hpp"

#include <algorithm>

namespace sm_ll {
namespace {

// Fits a fragment, beside its head.
constexpr size_t kMinPieceBytes = Fragment::kDataBytes - sizeof(uint64_t);

// Serves a receiver that named a bare address.
class AddressSend final : public RendezvousSend {
 public:
  explicit AddressSend(uint64_t address) { cursor = Cursor(from_id<std::byte>(address)); }
  void on_send_complete() override { delete this; }
};

}  // namespace

void OutgoingPipelines::on_cts(Endpoint& from, const Message& message) {
  const auto cts = message.head_as<Cts>();
  // The receiver has finished alone. Its FIN may have overtaken this, so the send may be gone.
  if (cts.offer != 0 && !from.mailbox().offer(cts.offer).is_open(cts.offer)) return;
  const bool has_send = RendezvousTag{message.label.tag()} == RendezvousTag::cts;
  RendezvousSend& send = has_send ? *from_id<RendezvousSend>(cts.source) : *new AddressSend(cts.source);
  send.cts_ = cts;
  send.sent_ = 0;
  send.piece_bytes_ = node_.plan().piece_bytes(cts.bytes);
  send.awaits_fin_ = has_send;

  auto turn = std::ranges::find(turns_, &from, &Turn::to);
  if (turn == turns_.end()) turn = turns_.insert(turn, {&from, {}});
  turn->sends.push_back(send);
  node_.schedule(*this);
}

void OutgoingPipelines::on_fin(const Message& message) {
  RendezvousSend& send = *from_id<RendezvousSend>(message.head_as<uint64_t>());
  send.hook_.unlink();
  send.on_send_complete();
}

int OutgoingPipelines::run() {
  int moved = 0;
  // A caller that is about to give up the CPU must have tried them all.
  const size_t enough_idle =
      node_.is_looking_everywhere() ? turns_.size() : std::min(turns_.size(), tuning::kPiecesPerPoll);
  for (size_t idle = 0;
       !turns_.empty() && idle < enough_idle && std::cmp_less(moved, tuning::kPiecesPerPoll);) {
    if (++next_turn_ >= turns_.size()) next_turn_ = 0;
    Turn& turn = turns_[next_turn_];
    if (turn.sends.empty()) {
      std::swap(turn, turns_.back());
      turns_.pop_back();
    } else if (advance(turn)) {
      turn.refusals = 0;
      ++moved;
    } else {
      ++idle;
    }
  }
  if (!turns_.empty()) node_.schedule(*this);
  return moved;
}

// False if there was no room.
bool OutgoingPipelines::advance(Turn& turn) {
  Endpoint& to = *turn.to;
  RendezvousSend& send = turn.sends.front();
  const uint64_t serial = send.cts_.offer;
  // Once the receiver has taken over, a bare address may no longer be mapped.
  if (serial != 0 && !to.mailbox().offer(serial).is_open(serial)) return end(send, false), true;

  Sender* sender = node_.backlog().sender_for(to);
  if (sender == nullptr) return false;
  size_t bytes = std::min(send.piece_bytes_, send.cts_.bytes - send.sent_);
  // A pipeline gains nothing from more in flight than its box holds.
  if (sender->has_room(to, 1, bytes, true)) return send_piece(to, send, bytes);

  if (has_stalled(turn) && finish_by_cma(to, send)) return true;
  if (to.holdings.blocks != 0) return false;

  // It is other peers, outside MPI perhaps, that hold the blocks. Waiting for this one will not help.
  if (finish_by_cma(to, send)) return true;
  while (bytes > kMinPieceBytes) {
    bytes = std::max(bytes / 4, kMinPieceBytes);
    if (bytes > kMinPieceBytes && sender->has_room(to, 1, bytes, true)) return send_piece(to, send, bytes);
  }
  return sender->has_room(to, 1, 0, true) && send_piece(to, send, bytes);
}

bool OutgoingPipelines::send_piece(Endpoint& to, RendezvousSend& send, size_t bytes) {
  const uint64_t serial = send.cts_.offer;
  Counters& counters = node_.counters();
  const auto fill = [&](std::byte* place, Stores stores) {
    send.cursor.read(place, bytes, stores);
    counters.pipelined_bytes += bytes;
    if (stores == Stores::streaming) counters.streamed_bytes += bytes;
  };
  const bool is_last = send.sent_ + bytes == send.cts_.bytes;
  bool is_ours = true;
  const auto fill_and_accept = [&](std::byte* place, Stores stores) {
    fill(place, stores);
    // Only now that there is room: until then, the receiver must be able to finish without us.
    if (is_last && serial != 0) is_ours = to.mailbox().offer(serial).accept(serial);
  };
  if (!to.sender->try_send(to, label_of(serial != 0 ? RendezvousTag::offered_piece : RendezvousTag::piece),
                           head_bytes(serial != 0 ? serial : send.cts_.receive_id), bytes, fill_and_accept)) {
    return false;
  }
  send.sent_ += bytes;
  if (is_last) end(send, is_ours);
  return true;
}

bool OutgoingPipelines::has_stalled(Turn& turn) const {
  if (turn.refusals++ % tuning::kPollsPerLookAtClock != 0 && !node_.is_looking_everywhere()) return false;
  const Clock::time_point now = Clock::now();
  if (turn.refusals == 1) turn.refused_since = now;
  return now - turn.refused_since > node_.plan().patience_for_pipeline;
}

bool OutgoingPipelines::finish_by_cma(Endpoint& to, RendezvousSend& send) {
  Cts& cts = send.cts_;
  if (cts.offer == 0 || cts.target == 0 || !to.cma.is_allowed(to.record)) return false;
  Offer<>& offer = to.mailbox().offer(cts.offer);
  if (!offer.accept(cts.offer)) return end(send, false), true;

  // The receiver then drops the pieces that it has not read, which our share could hold at most.
  const size_t again = std::min(send.sent_, node_.plan().share_bytes);
  const CopyRange rest{send.cursor.contiguous() - again, cts.target + send.sent_ - again,
                       cts.bytes - send.sent_ + again};
  const bool is_copied = copier_.copy_alone(to, Direction::to_peer, rest);
  offer.finish(cts.offer, is_copied);
  to.mailbox().ring();
  if (is_copied) {
    end(send, true);
  } else {
    cts.offer = 0;  // The receiver cannot withdraw any more, so its id stays valid.
  }
  return true;
}

// If it is not complete, the receiver finishes it.
void OutgoingPipelines::end(RendezvousSend& send, bool is_complete) {
  send.hook_.unlink();
  if (is_complete || !send.awaits_fin_) send.on_send_complete();
}

}  // namespace sm_ll
