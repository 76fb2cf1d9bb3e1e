#include "coll_sm/collective_buffer.hpp"

#include <bit>

namespace sm_ll::coll {
namespace {

size_t lowest(uint64_t bits) { return static_cast<size_t>(std::countr_zero(bits)); }

// The bits at which a run of so many set bits begins.
uint64_t starts_of_runs(uint64_t bits, size_t length) {
  for (size_t known = 1; known < length; known *= 2) bits &= bits >> std::min(known, length - known);
  return bits;
}

}  // namespace

CollectiveBuffer::CollectiveBuffer(const std::vector<Peer>& peers, LocalRank self, size_t area_bytes,
                                   Lock& lock)
    : peers_(peers.size()),
      self_(self),
      lock_(lock),
      layout_(plan_collective_layout(area_bytes, peers.size())) {
  for (size_t rank = 0; rank < peers.size(); ++rank) static_cast<Peer&>(peers_[rank]) = peers[rank];
}

// True if they have changed.
bool CollectiveBuffer::refresh_acks(LocalRank reader) {
  const uint64_t bits = acks(reader, self_).bits();
  return std::exchange(peers_[reader].seen_acks, bits) != bits;
}

void CollectiveBuffer::collect_acks() {
  busy_slots_ = 0;
  std::erase_if(awaited_, [this](LocalRank reader) {
    refresh_acks(reader);
    const uint64_t unread = peers_[reader].expected_acks ^ peers_[reader].seen_acks;
    busy_slots_ |= unread;
    peers_[reader].is_awaited = unread != 0;
    return unread == 0;
  });
  if ((overdue_slots_ & ~busy_slots_) != 0) next_fall_backs_ = CollectivePlan::kFirstFallBacks;
  overdue_slots_ &= busy_slots_;
  busy_units_ = 0;
  for (uint64_t left = busy_slots_; left != 0; left &= left - 1) busy_units_ |= units_of_[lowest(left)];
}

// For a writer that runs ahead: takes the lines of its next slots from their readers, all at once.
void CollectiveBuffer::claim_slots_after(size_t index) {
  const size_t free =
      std::min(lowest(std::rotr(busy_slots_, static_cast<int>(index + 1))), tuning::kSlotsClaimedAtOnce);
  claim_lines(free, [slots = &slot(self_, 0), index](size_t ahead) {
    return slots[(index + 1 + ahead) % kCollectiveSlots].data;
  });
}

[[gnu::noinline]] CollectiveBuffer::Room CollectiveBuffer::refusal(uint64_t key, uint64_t slots_in_the_way) {
  uint64_t own = 0;
  for (uint64_t left = slots_in_the_way; left != 0; left &= left - 1) {
    if (key_of_[lowest(left)] == key) own |= left & -left;
  }
  if (own == 0) return Room::none;
  if ((own & ~overdue_slots_) != 0 || fall_backs_left_ == 0) return Room::soon;
  --fall_backs_left_;
  return Room::none;
}

[[gnu::noinline]] bool CollectiveBuffer::reserve_body(size_t index, size_t bytes, LocalRank reader,
                                                      Reservation& reservation) {
  const size_t units = (bytes + layout_.unit_bytes - 1) / layout_.unit_bytes;
  uint64_t starts = starts_of_runs(~busy_units_, units);
  if (starts == 0) {
    collect_acks();
    starts = starts_of_runs(~busy_units_, units);
    if (starts == 0) return false;
  }
  // Backwards, so that prefetching past the end of a body meets lines already read, not lines about to be
  // written.
  const uint64_t earlier = starts & ((uint64_t{1} << last_unit_) - 1);
  last_unit_ = static_cast<size_t>(std::bit_width(earlier != 0 ? earlier : starts)) - 1;
  units_of_[index] = ((uint64_t{1} << units) - 1) << last_unit_;
  busy_units_ |= units_of_[index];
  Distance& distance = *peers_[reader].distance;
  distance.measure_now_and_then(bytes, [&] { return refresh_acks(reader); });
  reservation = {body(self_, last_unit_), distance.stores_for(bytes), static_cast<uint16_t>(last_unit_)};
  return true;
}

void CollectiveBuffer::give_up_waiting() {
  const std::lock_guard guard(lock_);
  overdue_slots_ = busy_slots_;
  fall_backs_left_ = next_fall_backs_;
  next_fall_backs_ =
      std::min(next_fall_backs_, SIZE_MAX / tuning::kGrowthAfterStall) * tuning::kGrowthAfterStall;
}

void CollectiveBuffer::count_fall_back_to(LocalRank reader) {
  fall_backs(reader, self_).fetch_add(1, std::memory_order_relaxed);
  peers_[reader].mailbox->ring();
}

void CollectiveBuffer::count_fall_back_from(LocalRank writer) {
  peers_[writer].fall_backs_taken.fetch_add(1, std::memory_order_relaxed);
}

}  // namespace sm_ll::coll
