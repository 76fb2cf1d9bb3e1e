#include "channel/transport/sender.hpp"

#include <algorithm>

namespace sm_ll {
namespace {

// Acks are taken in batches, early enough that the fragments in use stay in the cache.
constexpr size_t kFragmentsBeforeDrain = 64;
// In a conversation, blocks are taken back in batches of this many, while we wait for the answer.
constexpr size_t kBlocksBeforeSettling = 6;

static_assert(Fragment::kDataBytes + sizeof(Offset) <= kCellDataBytes);

}  // namespace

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

Sender::Slot Sender::reserve(Endpoint& to, size_t head_bytes, size_t bytes, Priority priority, Route route) {
  Slot slot;
  slot.body.bytes = static_cast<uint16_t>(bytes);
  if (try_reserve(to, slot, head_bytes, priority, route, false)) [[likely]]
    return slot;
  reclaim();
  if (!try_reserve(to, slot, head_bytes, priority, route, true)) ++counters_.pool_exhaustions;
  return slot;
}

bool Sender::prefers_block(size_t bytes) const {
  return bytes > plan_.max_bytes_for_lines ||
         (bytes >= plan_.min_bytes_for_block && pool_.has_warm_block() &&
          2 * pool_.free_blocks() > plan_.pool.blocks) ||
         (bytes >= plan_.min_bytes_for_block && pool_.free_blocks() == plan_.pool.blocks);
}

// It takes nothing until it knows that all is there.
bool Sender::try_reserve(Endpoint& to, Slot& slot, size_t head_bytes, Priority priority, Route route,
                         bool any_body) {
  Body& body = slot.body;
  const size_t bytes = body.bytes;
  body.storage = Storage::with_head;
  if (head_bytes + bytes > Fragment::kDataBytes) {
    const bool has_block = pool_.has_blocks(to.holdings, 1);
    const bool wants_block = prefers_block(bytes);
    const bool may_take_lines = wants_block ? any_body && !has_block : true;
    body.offset = may_take_lines ? pool_.find_lines(to.holdings, bytes) : Offset::none;
    if (body.offset == Offset::none && !(has_block && (wants_block || any_body))) return false;
    body.storage = body.offset != Offset::none ? Storage::lines : Storage::block;
  }

  const bool is_block = body.storage == Storage::block;
  const bool has_cell = route == Route::any && body.storage != Storage::with_head && to.box_out.is_open() &&
                        to.box_out.reserve(head_bytes + sizeof(Offset));
  if (has_cell &&
      (to.outgoing_box->unread.full() || (is_block && to.outgoing_box->unread_blocks == kBlocksPerBox)))
    settle(*to.outgoing_box);
  if (!has_cell || (is_block && to.outgoing_box->unread_blocks == kBlocksPerBox)) {
    if (pool_.fragments_in_use() % kFragmentsBeforeDrain == kFragmentsBeforeDrain - 1) drain_acks();
    if (!pool_.has_fragments(to.holdings, 1, priority)) return false;
    const Offset fragment = pool_.take_fragment(to.holdings);
    holders_[pool_.index_of(fragment)] = &to;
    slot.fragment = &view_.fragment(fragment);
    counters_.peak_fragments = std::max<uint64_t>(counters_.peak_fragments, pool_.fragments_in_use());
  }

  if (body.storage == Storage::with_head) {
    slot.data = slot.fragment->data + head_bytes;
    body.offset = view_.offset_of(slot.data);
    return true;
  }
  measure_distance(to, bytes);
  body.stores = is_block && pool_.has_warm_block() ? Stores::cached : to.stores_for(bytes);
  if (is_block) {
    body.offset = pool_.take_block(to.holdings);
  } else {
    pool_.take_lines(to.holdings, body.offset, bytes);
  }
  slot.data = view_.at(body.offset);
  return true;
}

void Sender::commit(Endpoint& to, const Slot& slot, Label label, std::span<const std::byte> head) {
  label = label.with(slot.body.storage, slot.body.stores);
  if (slot.fragment == nullptr) return commit_to_box(to, slot.body, label, head);
  commit_to_list(to, slot, label, head);
  if (!to.box_out.is_open() && label.kind() != Kind::boxes) consider_box(to);
}

void Sender::commit_to_box(Endpoint& to, const Body& body, Label label, std::span<const std::byte> head) {
  OutgoingBox& box = *to.outgoing_box;
  const bool is_answer = !to.is_in_burst;
  std::byte* cell = to.box_out.data();
  copy_bytes(cell, head.data(), head.size());
  std::memcpy(cell + head.size(), &body.offset, sizeof(Offset));
  publish(to, {label.bits(), head.size(), body.bytes, to.sent.advance()}, head.size() + sizeof(Offset));
  box.unread.push_back({body, to.box_out.position()});
  if (body.storage == Storage::block) ++box.unread_blocks;
  if (is_answer && box.unread_blocks >= kBlocksBeforeSettling) settle(box);
}

void Sender::commit_to_list(Endpoint& to, const Slot& slot, Label label, std::span<const std::byte> head) {
  Fragment& fragment = *slot.fragment;
  ++(to.local_rank == view_.self() ? counters_.self_sends : counters_.list_sends);
  copy_bytes(fragment.data, head.data(), head.size());
  fragment.body = slot.body.offset;
  fragment.body_bytes = slot.body.bytes;
  fragment.source = static_cast<uint16_t>(view_.self());
  fragment.sequence = to.sent.advance();
  fragment.label = label.bits();
  view_.push(to.mailbox().fragments, fragment);
  to.mailbox().ring();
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
    if (box.reader != nullptr && box.settled_position != box.reader->box_out.position()) settle(box);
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
  if (std::exchange(box.settled_position, credit) == credit) return;
  for (; !box.unread.empty() && static_cast<int32_t>(credit - box.unread.front().end) >= 0;
       box.unread.pop_front()) {
    Body& body = box.unread.front().body;
    if (body.storage == Storage::block) {
      body.offset = Offset{reader.box_out.take_returned() * kMinBlockBytes};
      --box.unread_blocks;
    }
    give_back(reader, body);
  }
  reader.is_away = false;
  ++returns_;
}

}  // namespace sm_ll
