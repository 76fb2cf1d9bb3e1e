// A rank's shared memory for collectives: it writes each frame once, and its readers read it there. All
// communicators share it without agreement. A writer that finds no room falls back to a message.
#pragma once

#include <array>
#include <mutex>
#include <utility>
#include <vector>

#include "channel/copy/copy.hpp"
#include "channel/plan/collectives.hpp"
#include "channel/plan/tuning.hpp"
#include "channel/progress/lock.hpp"
#include "channel/transport/distance.hpp"
#include "channel/transport/mailbox.hpp"
#include "queues/collective_slot.hpp"

namespace sm_ll::coll {

using LocalRank = uint16_t;
using Slot = CollectiveSlot<>;

// Where a frame goes in its writer's buffer.
struct SlotAddress {
  // Successive calls take successive slots, and the steps of one call lie far apart.
  SlotAddress(uint64_t call, uint32_t step)
      : stamp(call + (uint64_t{step} << 40)), index((call + uint64_t{17} * step) % kCollectiveSlots) {}
  SlotAddress() = default;

  uint64_t stamp = 0;
  size_t index = 0;
};

// Any thread may call any function. The caller does not hold the lock.
class CollectiveBuffer {
 public:
  struct Peer {
    std::byte* area;
    Mailbox* mailbox;
    Distance* distance;
  };

  CollectiveBuffer(const std::vector<Peer>& peers, LocalRank self, size_t area_bytes, Lock& lock);

  size_t local_ranks() const { return peers_.size(); }
  size_t max_body() const { return layout_.max_body; }

  // A communicator's own start for its stamps. The golden ratio keeps any two as far apart as can be.
  uint64_t new_key() { return keys_.fetch_add(1, std::memory_order_relaxed) * 0x9e3779b97f4a7c15; }

  struct Reservation {
    std::byte* data = nullptr;
    Stores stores = Stores::cached;
    uint16_t first_unit = 0;
  };
  // `soon`: the communicator's own readers hold it, and not for long yet.
  enum class Room : uint8_t { reserved, soon, none };

  [[gnu::always_inline]] Room reserve(uint64_t key, size_t index, size_t bytes,
                                      std::span<const LocalRank> readers, Reservation& reservation) {
    const std::lock_guard guard(lock_);
    const uint64_t bit = uint64_t{1} << index;
    if ((busy_slots_ & bit) != 0) [[unlikely]] {
      collect_acks();
      if ((busy_slots_ & bit) != 0) return refusal(key, bit);
    }
    units_of_[index] = 0;
    if (bytes <= Slot::kInlineBytes) {
      reservation = {slot(self_, index).data};
    } else if (!reserve_body(index, bytes, readers.back(), reservation)) {
      return refusal(key, busy_slots_);
    }
    busy_slots_ |= bit;
    if (++writes_since_read_ % tuning::kSlotsClaimedAtOnce == 0) claim_slots_after(index);
    key_of_[index] = key;
    for (const LocalRank reader : readers) {
      Reading& reading = peers_[reader];
      reading.expected_acks ^= bit;
      if (!std::exchange(reading.is_awaited, true)) awaited_.push_back(reader);
    }
    return Room::reserved;
  }

  // For some frames, nobody waits for the slots that are unread now.
  void give_up_waiting();

  void publish(const Reservation& reservation, SlotAddress address, uint64_t header, size_t bytes,
               std::span<const LocalRank> readers) const {
    // Only now: each store takes the line from the polling readers, who take it back.
    Slot& own = slot(self_, address.index);
    own.header = header;
    own.bytes = static_cast<uint32_t>(bytes);
    own.first_unit = reservation.first_unit;
    own.is_handed_back =
        is_worth_handing_back(bytes) && readers.size() == 1 && reservation.stores == Stores::cached;
    own.publish(address.stamp);
    for (const LocalRank reader : readers) peers_[reader].mailbox->ring();
  }

  // Where that frame will show.
  const Slot& slot_of(LocalRank writer, SlotAddress address) const { return slot(writer, address.index); }

  std::span<const std::byte> data_of(LocalRank writer, const Slot& its) const {
    return {its.bytes <= Slot::kInlineBytes ? its.data : body(writer, its.first_unit), its.bytes};
  }

  // Ends the use of the data.
  void acknowledge(LocalRank writer, const Slot& its) {
    if (its.is_handed_back) [[unlikely]]
      hand_back(body(writer, its.first_unit), its.bytes);
    const std::lock_guard guard(lock_);
    writes_since_read_ = 0;
    acks(self_, writer).flip(static_cast<size_t>(&its - &slot(writer, 0)));
  }

  // A reader looks for a frame among its messages only while these two counts differ.
  void count_fall_back_to(LocalRank reader);
  void count_fall_back_from(LocalRank writer);
  bool has_fall_back_from(LocalRank writer) const {
    return fall_backs(self_, writer).load(std::memory_order_relaxed) !=
           peers_[writer].fall_backs_taken.load(std::memory_order_relaxed);
  }

 private:
  struct Reading : Peer {
    uint64_t expected_acks = 0;
    uint64_t seen_acks = 0;
    std::atomic<uint32_t> fall_backs_taken = 0;  // Relaxed, as is its twin: they publish nothing.
    bool is_awaited = false;
  };

  Slot& slot(LocalRank owner, size_t index) const {
    return reinterpret_cast<Slot*>(peers_[owner].area)[index];
  }
  std::byte* body(LocalRank owner, size_t unit) const {
    return peers_[owner].area + layout_.bodies_at + unit * layout_.unit_bytes;
  }
  SlotAcks<>& acks(LocalRank reader, LocalRank writer) const {
    return reinterpret_cast<SlotAcks<>*>(peers_[reader].area + layout_.acks_at)[writer];
  }
  std::atomic<uint32_t>& fall_backs(LocalRank reader, LocalRank writer) const {
    return reinterpret_cast<std::atomic<uint32_t>*>(peers_[reader].area + layout_.fall_backs_at)[writer];
  }

  bool refresh_acks(LocalRank reader);
  void collect_acks();
  void claim_slots_after(size_t index);
  Room refusal(uint64_t key, uint64_t slots_in_the_way);
  bool reserve_body(size_t index, size_t bytes, LocalRank reader, Reservation& reservation);

  std::vector<Reading> peers_;
  LocalRank self_;
  Lock& lock_;
  uint64_t busy_slots_ = 0;  // As of the last look at the acks.
  uint64_t busy_units_ = 0;
  uint64_t overdue_slots_ = 0;
  size_t fall_backs_left_ = 0;  // Before a writer waits for overdue slots again.
  size_t next_fall_backs_ = CollectivePlan::kFirstFallBacks;
  size_t last_unit_ = 0;
  size_t writes_since_read_ = 0;
  CollectiveLayout layout_;
  std::vector<LocalRank> awaited_;  // The readers of the busy slots.
  std::atomic<uint64_t> keys_ = 1;  // Relaxed: it only makes keys unique.
  std::array<uint64_t, kCollectiveSlots> units_of_{};
  std::array<uint64_t, kCollectiveSlots> key_of_{};
};

}  // namespace sm_ll::coll
