#include "channel/rendezvous/rendezvous.hpp"

#include <algorithm>

namespace sm_ll {

void Rendezvous::pull(Endpoint& peer, const RemoteBuffer& source, size_t bytes, RendezvousReceive& receive) {
  receive.peer_ = &peer;
  receive.source_ = source;
  receive.bytes_ = receive.left_ = bytes;
  receive.offer_ = 0;
  receive.selector_ = nullptr;
  receive.is_retry_ = false;
  const bool is_local = bytes == 0 || (source.address != 0 && &peer == &node_.self());
  if (is_local || (source.address != 0 && peer.cma.is_allowed(peer.record))) {
    if (!is_local && choose_protocol(receive) == Protocol::pipeline) receive.offer_ = offers_.open();
    if (receive.offer_ == 0 && try_cma(receive, false)) return;
  }
  send_cts(receive);
}

Protocol Rendezvous::choose_protocol(RendezvousReceive& receive) {
  Endpoint& peer = *receive.peer_;
  const Plan& plan = node_.plan();
  if (receive.source_.wants_cma || plan.always_uses_cma) return Protocol::cma;
  if (receive.bytes_ < plan.min_cma_bytes || receive.cursor.has_gaps()) return Protocol::pipeline;
  Sender::measure_distance(peer, receive.bytes_);
  if (plan.has_small_cache_domains && !peer.distance.is_far() && peer.box_in.is_open())
    return Protocol::pipeline;
  if (!peer.selector) peer.selector = std::make_unique<ProtocolSelector>();
  receive.selector_ = peer.selector.get();
  return peer.selector->choose(receive.bytes_);
}

void Rendezvous::send_fin(Endpoint& peer, uint64_t send_id) {
  if (send_id != 0) node_.backlog().post(peer, label_of(RendezvousTag::fin), send_id, Priority::control);
}

// Copies what is left. If that fails part of the way, the receive stands for the rest.
bool Rendezvous::try_cma(RendezvousReceive& receive, bool is_sender_away) {
  Endpoint& peer = *receive.peer_;
  const uint64_t address = receive.source_.address + receive.bytes_ - receive.left_;
  if (is_sender_away || receive.cursor.has_gaps()) {
    receive.left_ -= copier_.read_alone(peer, address, receive.cursor, receive.left_);
  } else if (copier_.copy(peer, Direction::from_peer, {receive.cursor.contiguous(), address, receive.left_},
                          receive.selector_)) {
    receive.left_ = 0;
  }
  receive.is_retry_ = receive.left_ != 0;
  if (receive.is_retry_) return false;
  send_fin(peer, receive.source_.send_id);
  receive.on_received();
  return true;
}

void Rendezvous::send_cts(RendezvousReceive& receive) {
  Endpoint& peer = *receive.peer_;
  if (receive.offer_ != 0) {
    by_offer_[receive.offer_ % Mailbox::kOffers] = &receive;
    offered_.push_back({&receive, peer.pieces_received, {}});
    ++node_.incoming_pipelines;
    node_.schedule(*this);
  }
  const RemoteBuffer& source = receive.source_;
  const bool names_send = source.send_id != 0 && !receive.is_retry_;
  const Cts cts{names_send ? source.send_id : source.address + receive.bytes_ - receive.left_, receive.left_,
                to_id(&receive), receive.offer_, to_id(receive.cursor.contiguous())};
  node_.backlog().post(peer, label_of(names_send ? RendezvousTag::cts : RendezvousTag::cts_of_buffer), cts,
                       Priority::control);
}

int Rendezvous::run() {
  int moved = 0;
  if (++runs_ % tuning::kPollsPerLookAtClock == 0 || node_.is_looking_everywhere()) {
    const Clock::time_point now = Clock::now();
    for (size_t index = 0; index < offered_.size();) {
      if (look_after(offered_[index], now)) {
        ++moved;
      } else {
        ++index;
      }
    }
  }
  if (!offered_.empty()) node_.schedule(*this);
  return moved;
}

// True if it is no longer offered.
bool Rendezvous::look_after(Offered& offered, Clock::time_point now) {
  RendezvousReceive& receive = *offered.receive;
  Offer<>& offer = offers_.at(receive.offer_);
  if (offer.state() == OfferState::done) {
    close_offer(receive);
    mark_as_defined({receive.cursor.contiguous(), receive.left_});
    receive.on_received();
    return true;
  }

  const uint32_t pieces = receive.peer_->pieces_received;
  if (offered.last_piece == Clock::time_point{}) offered.last_piece = now;
  // We may have been away ourselves. Then we are likely to leave again, and finish it now too.
  if (now - offered.last_piece <= node_.plan().patience_for_pipeline) {
    if (std::exchange(offered.pieces_seen, pieces) != pieces) offered.last_piece = now;
    return false;
  }

  if (offer.withdraw(receive.offer_)) {
    close_offer(receive);
    receive.selector_ = nullptr;
    if (!try_cma(receive, true)) send_cts(receive);
    return true;
  }
  // The sender is writing the rest, or its last piece is on its way.
  if (offer.state() != OfferState::failed && !receive.peer_->cma.has_ended(receive.peer_->record))
    return false;
  // The sender's copy failed, and its pipeline goes on. Pieces in flight still name the offer.
  stop_watching(receive);
  return true;
}

void Rendezvous::receive(Endpoint& from, const Message& message) {
  switch (RendezvousTag{message.label.tag()}) {
    case RendezvousTag::cts:
    case RendezvousTag::cts_of_buffer:
      return outgoing_.on_cts(from, message);
    case RendezvousTag::piece:
      return on_piece(*from_id<RendezvousReceive>(message.head_as<uint64_t>()), message);
    case RendezvousTag::offered_piece: {
      const auto serial = message.head_as<uint64_t>();
      RendezvousReceive* receive = by_offer_[serial % Mailbox::kOffers];
      if (receive != nullptr && receive->offer_ == serial) on_piece(*receive, message);
      return;
    }
    case RendezvousTag::fin:
      return OutgoingPipelines::on_fin(message);
    case RendezvousTag::help:
      return copier_.on_help_request(from, message);
  }
}

void Rendezvous::on_piece(RendezvousReceive& receive, const Message& message) {
  const size_t bytes = message.body.size();
  const bool is_last = bytes == receive.left_;
  ++receive.peer_->pieces_received;
  receive.left_ -= bytes;
  {
    const Stopwatch stopwatch(is_last ? receive.selector_ : nullptr, Protocol::pipeline, receive.bytes_,
                              bytes);
    if (receive.bytes_ < node_.plan().min_bytes_past_cache) {
      message.move_body(receive.cursor, bytes);
    } else {
      receive.cursor.write(message.body.data(), bytes, Stores::streaming);
    }
  }
  if (!is_last) return;
  if (receive.offer_ != 0) close_offer(receive);
  if (receive.is_retry_) send_fin(*receive.peer_, receive.source_.send_id);
  receive.on_received();
}

void Rendezvous::stop_watching(RendezvousReceive& receive) {
  node_.incoming_pipelines -= static_cast<int>(
      std::erase_if(offered_, [&](const Offered& offered) { return offered.receive == &receive; }));
}

void Rendezvous::close_offer(RendezvousReceive& receive) {
  stop_watching(receive);
  by_offer_[receive.offer_ % Mailbox::kOffers] = nullptr;
  offers_.close(std::exchange(receive.offer_, 0));
}

}  // namespace sm_ll
