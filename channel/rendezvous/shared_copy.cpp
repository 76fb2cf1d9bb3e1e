#include "channel/rendezvous/shared_copy.hpp"

#include "channel/rendezvous/wire.hpp"

namespace sm_ll {

bool SharedCopy::copy_alone(Endpoint& peer, Direction direction, CopyRange range) {
  if (range.bytes == 0) return true;
  if (&peer == &node_.self()) {
    auto* remote = from_id<std::byte>(range.remote);
    const bool is_put = direction == Direction::to_peer;
    std::memmove(is_put ? remote : range.local, is_put ? range.local : remote, range.bytes);
    return true;
  }
  if (!peer.cma.copy(peer.record, direction, range)) return false;
  node_.counters().single_copy_bytes += range.bytes;
  return true;
}

size_t SharedCopy::read_alone(Endpoint& peer, uint64_t address, Cursor& to, size_t bytes) {
  if (!to.has_gaps()) {
    if (!copy_alone(peer, Direction::from_peer, {to.contiguous(), address, bytes})) return 0;
    to.skip(bytes);
    return bytes;
  }
  const auto bounce = std::make_unique_for_overwrite<std::byte[]>(std::min(bytes, tuning::kCmaBounceBytes));
  size_t moved = 0;
  for (size_t now = 0; moved < bytes; moved += now) {
    now = std::min(bytes - moved, tuning::kCmaBounceBytes);
    if (!copy_alone(peer, Direction::from_peer, {bounce.get(), address + moved, now})) break;
    to.write(bounce.get(), now);
  }
  return moved;
}

bool SharedCopy::copy(Endpoint& peer, Direction direction, CopyRange range, ProtocolSelector* selector) {
  const auto copy_timed = [&](CopyRange part) {
    const Stopwatch stopwatch(selector, Protocol::cma, range.bytes, part.bytes);
    return copy_alone(peer, direction, part);
  };
  const bool is_worth_sharing =
      range.bytes >= node_.plan().min_cma_bytes && &peer != &node_.self() && peer.cma.is_allowed(peer.record);
  const uint64_t serial = is_worth_sharing ? offers_.open_unless_away(peer) : 0;
  if (serial == 0) return copy_timed(range);

  // The lower rank always takes the first half, so that data sent back and forth stays in one cache.
  const size_t half = round_up(range.bytes / 2, kCacheLine);
  CopyRange ours{range.local, range.remote, half};
  CopyRange theirs{range.local + half, range.remote + half, range.bytes - half};
  if (peer.local_rank < node_.local_rank()) std::swap(ours, theirs);
  const HelpRequest request{serial, theirs.remote, to_id(theirs.local), theirs.bytes,
                            direction == Direction::to_peer ? 1U : 0U};
  peer.sender->try_send(peer, label_of(RendezvousTag::help), head_bytes(request), 0,
                        [](std::byte*, Stores) {});

  const bool ours_copied = copy_timed(ours);
  const Offer<>& offer = offers_.at(serial);
  if (!offers_.withdraw_from(peer, serial)) {
    Deathwatch watch(peer);
    spin_until([&] { return offer.state() != OfferState::accepted || watch.has_died(); });
  }
  const bool was_helped = offer.state() == OfferState::done;
  offers_.close(serial);
  if (was_helped && direction == Direction::from_peer) mark_as_defined({theirs.local, theirs.bytes});
  return ours_copied && (was_helped || copy_alone(peer, direction, theirs));
}

void SharedCopy::on_help_request(Endpoint& from, const Message& message) {
  const auto request = message.head_as<HelpRequest>();
  Offer<>& offer = from.mailbox().offer(request.offer);
  if (!from.cma.is_allowed(from.record) || !offer.accept(request.offer)) return;
  const CopyRange range{from_id<std::byte>(request.helpers_address), request.askers_address, request.bytes};
  const Direction direction = request.helper_reads != 0 ? Direction::from_peer : Direction::to_peer;
  offer.finish(request.offer, copy_alone(from, direction, range));
}

}  // namespace sm_ll
