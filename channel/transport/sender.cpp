#include "channel/transport/sender.hpp"

#include <algorithm>

namespace sm_ll {

static_assert(Fragment::kDataBytes + sizeof(Offset) <= kCellDataBytes);

Sender::Sender(SegmentView& view)
    : counters_(view.counters()),
      view_(view),
      plan_(view.plan()),
      pool_(Offset{plan_.pool_at(view.self())}, plan_.pool, plan_.inputs.ranks),
      acks_(view.mailbox(view.self()).acks),
      holders_(plan_.pool.fragments),
      boxes_(plan_.boxes) {}

void Sender::attach(Endpoint& to, uint32_t rank_in_segment) {
  const PairPlan pair = plan_.between(view_.self(), rank_in_segment);
  to.sender = this;
  to.peer_mailbox = &view_.mailbox(rank_in_segment);
  to.swaps_blocks = pair.swaps_blocks;
  to.sends_before_box = plan_.sends_before_box;
  to.distance.assume(pair.shares_cache || rank_in_segment == view_.self());
}

[[gnu::always_inline]] inline bool Sender::prefers_block(size_t bytes) const {
  if (bytes < plan_.min_bytes_for_block) return false;
  if (bytes > plan_.max_bytes_for_lines) return true;
  // Only to keep a conversation in the same block, or to start one.
  return pool_.has_warm_block() ? 2 * pool_.free_blocks() > plan_.pool.blocks
                                : pool_.free_blocks() == plan_.pool.blocks;
}

[[gnu::always_inline]] inline Body Sender::try_take_lines(Endpoint& to, size_t bytes) {
  const Offset offset = pool_.find_lines(to.holdings, bytes);
  if (offset != Offset::none) pool_.take_lines(to.holdings, offset, bytes);
  return {offset, static_cast<uint16_t>(bytes), Storage::lines, to.stores_for(bytes)};
}

[[gnu::always_inline]] inline Body Sender::try_take_block(Endpoint& to, size_t bytes) {
  if (!pool_.has_blocks(to.holdings, 1)) return {};
  const Stores stores = pool_.has_warm_block() ? Stores::cached : to.stores_for(bytes);
  return {pool_.take_block(to.holdings), static_cast<uint16_t>(bytes), Storage::block, stores};
}

[[gnu::always_inline]] inline Body Sender::take_body(Endpoint& to, size_t bytes, bool may_take_block) {
  measure_distance(to, bytes);
  const Body body =
      may_take_block && prefers_block(bytes) ? try_take_block(to, bytes) : try_take_lines(to, bytes);
  return body.offset != Offset::none ? body : take_body_after_reclaim(to, bytes, may_take_block);
}

[[gnu::noinline]] Body Sender::take_body_after_reclaim(Endpoint& to, size_t bytes, bool may_take_block) {
  reclaim();
  const bool wants_block = may_take_block && prefers_block(bytes);
  const Body body = wants_block ? try_take_block(to, bytes) : try_take_lines(to, bytes);
  if (body.offset != Offset::none || !may_take_block) return body;
  return wants_block ? try_take_lines(to, bytes) : try_take_block(to, bytes);
}

Body Sender::take_body_for_box(Endpoint& to, size_t bytes) {
  OutgoingBox& box = *to.outgoing_box;
  // The first never lasts: the cell that was reserved means that the reader has taken something.
  if (box.end_unread - box.first_unread == box.unread.size() || box.unread_blocks == kBlocksPerBox)
    settle(box);
  const Body body = take_body(to, bytes, box.unread_blocks < kBlocksPerBox);
  if (body.offset == Offset::none) return body;
  box.at(box.end_unread++) = {body.offset, to.box_out.position(), body.bytes, body.storage};
  if (body.storage == Storage::block) ++box.unread_blocks;
  return body;
}

// We will probably wait for the peer now, so this work costs no time.
void Sender::prepare_next_answer(Endpoint& to, Body last) {
  OutgoingBox& box = *to.outgoing_box;
  if (box.unread_blocks >= tuning::kBlocksBeforeSettling ||
      box.end_unread - box.first_unread >= tuning::kBodiesBeforeSettling)
    settle(box);
  if (last.storage != Storage::lines || last.stores != Stores::cached ||
      !pool_.has_lines_after_last(last.bytes))
    return;
  const size_t lines = Pool::lines_for(last.bytes);
  claim_lines(lines, [next = view_.at(last.offset) + lines * kCacheLine](size_t line) {
    return next + line * kCacheLine;
  });
}

Sender::Slot Sender::reserve(Endpoint& to, size_t head_bytes, size_t bytes, Priority priority) {
  if (pool_.fragments_in_use() % tuning::kFragmentsBeforeDrain == tuning::kFragmentsBeforeDrain - 1 ||
      !pool_.has_fragments(to.holdings, 1, priority)) {
    drain_acks();
  }
  Slot slot{.body = {.bytes = static_cast<uint16_t>(bytes)}};
  const bool needs_body = head_bytes + bytes > Fragment::kDataBytes;
  const bool has_fragment = pool_.has_fragments(to.holdings, 1, priority);
  if (has_fragment && needs_body) slot.body = take_body(to, bytes, true);
  if (!has_fragment || (needs_body && slot.body.offset == Offset::none)) {
    ++counters_.pool_exhaustions;
    return {};
  }
  const Offset fragment = pool_.take_fragment(to.holdings);
  holders_[pool_.index_of(fragment)] = &to;
  counters_.peak_fragments = std::max<uint64_t>(counters_.peak_fragments, pool_.fragments_in_use());
  slot.fragment = &view_.fragment(fragment);
  if (!needs_body) slot.body.offset = view_.offset_of(slot.fragment->data + head_bytes);
  slot.data = view_.at(slot.body.offset);
  return slot;
}

void Sender::commit(Endpoint& to, const Slot& slot, Label label, std::span<const std::byte> head) {
  Fragment& fragment = *slot.fragment;
  ++(to.local_rank == view_.self() ? counters_.self_sends : counters_.list_sends);
  copy_bytes(fragment.data, head.data(), head.size());
  fragment.body = slot.body.offset;
  fragment.body_bytes = slot.body.bytes;
  fragment.source = static_cast<uint16_t>(view_.self());
  fragment.sequence = to.sent.advance();
  fragment.label = label.with(slot.body.storage, slot.body.stores).bits();
  view_.push(to.mailbox().fragments, fragment);
  to.mailbox().ring();
  if (!to.box_out.is_open() && label.kind() != Kind::transport) consider_box(to);
}

void Sender::cancel(Endpoint& to, const Slot& slot) {
  give_back(to, slot.body);
  pool_.give_back_fragment(to.holdings, view_.offset_of(slot.fragment));
  ++returns_;
}

void Sender::shrink(Endpoint& to, Slot& slot, size_t bytes) {
  if (slot.body.storage == Storage::lines && bytes != slot.body.bytes) {
    bytes = std::max<size_t>(bytes, 1);
    pool_.give_back_lines(to.holdings, slot.body.offset, slot.body.bytes);
    pool_.take_lines(to.holdings, slot.body.offset, bytes);
  }
  slot.body.bytes = static_cast<uint16_t>(bytes);
}

bool Sender::has_room(Endpoint& to, size_t pieces, size_t bytes, bool fast) {
  if (has_room_now(to, pieces, bytes, fast)) return true;
  if (to.box_out.is_open()) {
    settle(*to.outgoing_box);
    if (has_room_now(to, pieces, bytes, fast)) return true;
  }
  reclaim();
  return has_room_now(to, pieces, bytes, fast);
}

bool Sender::has_room_now(Endpoint& to, size_t pieces, size_t bytes, bool fast) {
  const bool has_blocks = bytes != 0 && pool_.has_blocks(to.holdings, pieces);
  if (bytes != 0 && !has_blocks && (pieces > 1 || pool_.find_lines(to.holdings, bytes) == Offset::none))
    return false;
  const bool needs_blocks = pieces > 1 || (has_blocks && bytes > plan_.max_bytes_for_lines);
  // One more cell, for a filler.
  const bool fits_box = to.box_out.is_open() && to.box_out.has_cells(static_cast<uint32_t>(pieces) + 1) &&
                        (!needs_blocks || to.outgoing_box->unread_blocks + pieces <= kBlocksPerBox);
  if (fast && to.box_out.is_open() && pieces <= kBlocksPerBox) return fits_box;
  // And one more fragment, for the news of a box.
  return fits_box || pool_.has_fragments(to.holdings, pieces == 1 ? 1 : pieces + 1);
}

bool Sender::may_send_head(const Endpoint& to, Priority priority) const {
  return (to.box_out.is_open() && to.box_out.has_cells(1)) || pool_.has_fragments(to.holdings, 1, priority);
}

void Sender::reclaim() {
  drain_acks();
  for (OutgoingBox& box : boxes_) {
    if (box.reader != nullptr &&
        (box.settled_position != box.reader->box_out.position() || box.first_unread != box.end_unread))
      settle(box);
  }
}

bool Sender::has_read_all(Endpoint& to) {
  if (to.holdings.fragments != 0) drain_acks();
  if (to.box_out.is_open()) settle(*to.outgoing_box);
  return to.holdings.fragments == 0 && to.box_out.credit() == to.box_out.position();
}

bool Sender::will_swap(Endpoint& from) {
  if (!from.swaps_blocks) return false;
  if (!pool_.has_cold_block() && from.box_out.is_open() && from.outgoing_box->unread_blocks != 0)
    settle(*from.outgoing_box);
  return pool_.has_cold_block();
}

void Sender::give_back(Endpoint& to, const Body& body) {
  if (body.storage == Storage::block) pool_.give_back_block(to.holdings, body.offset);
  if (body.storage == Storage::lines) pool_.give_back_lines(to.holdings, body.offset, body.bytes);
}

void Sender::drain_acks() {
  const uint64_t before = returns_;
  while (const Fragment* fragment = view_.pop(acks_)) {
    const Offset offset = view_.offset_of(fragment);
    Endpoint& holder = *holders_[pool_.index_of(offset)];
    give_back(holder, {fragment->body, fragment->body_bytes, Label(fragment->label).storage()});
    pool_.give_back_fragment(holder.holdings, offset);
    holder.is_away = false;
    ++returns_;
  }
  if (returns_ != before) ++counters_.ack_drains;
}

void Sender::settle(OutgoingBox& box) {
  Endpoint& reader = *box.reader;
  reader.box_out.refresh_credit();
  const uint32_t credit = reader.box_out.credit();
  const uint32_t first_unread = box.first_unread;
  for (; box.first_unread != box.end_unread; ++box.first_unread) {
    const OutgoingBox::Unread& unread = box.at(box.first_unread);
    if (reader.box_out.is_unread(unread.position)) break;
    if (unread.storage == Storage::block) {
      pool_.give_back_block(reader.holdings, Offset{reader.box_out.take_returned() * kMinBlockBytes});
      --box.unread_blocks;
    } else {
      pool_.give_back_lines(reader.holdings, unread.offset, unread.bytes);
    }
  }
  if (std::exchange(box.settled_position, credit) == credit && box.first_unread == first_unread) return;
  reader.is_away = false;
  ++returns_;
}

}  // namespace sm_ll
