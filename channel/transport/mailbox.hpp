// The words at the start of a rank's share through which its peers reach it.
//
// | Field     | Writer                   | Reader                        | Lines |
// |-----------|--------------------------|-------------------------------|-------|
// | fragments | senders, owner           | owner, polling                | 0-1   |
// | acks      | receivers, owner         | owner, when it needs room     | 2-3   |
// | bell      | owner, rarely; ringers   | every sender, cached          | 4     |
// | blocked   | owner, before a long nap | ranks that suspect a deadlock | 4     |
// | throttled | owner, rarely            | every sender, cached          | 4-13  |
// | leases    | owner, rarely            | readers of its boxes, cached  | 14-17 |
// | offers    | owner and one peer each  | the same                      | 18-27 |
// | status    | see status_page.hpp      |                               | 28-43 |
#pragma once

#include <array>

#include "channel/plan/plan.hpp"
#include "channel/transport/status_page.hpp"
#include "queues/doorbell.hpp"
#include "queues/fast_box.hpp"
#include "queues/linked_queue.hpp"
#include "queues/offer.hpp"

namespace sm_ll {

struct Mailbox {
  static constexpr size_t kOffers = 80;

  alignas(kLinePair) QueueEnds<> fragments;
  alignas(kLinePair) QueueEnds<> acks;

  // These are hints that publish nothing, so all access is relaxed.
  alignas(kLinePair) Doorbell<> bell;
  std::atomic<uint32_t> is_closed;  // But for this one: see other_jobs.hpp.
  std::atomic<uint64_t> blocked;    // See deadlock.hpp.
  // A bit for each sender of whom the owner holds enough unexpected data.
  std::array<std::atomic<uint8_t>, kMaxLocalRanks / 8> throttled;

  alignas(kLinePair) std::array<FastBox<>::Lease, kMaxBoxes> leases;
  alignas(kLinePair) std::array<Offer<>, kOffers> offers;
  alignas(kLinePair) StatusPage status;

  bool is_throttled(uint32_t sender) const {
    return (throttled[sender / 8].load(std::memory_order_relaxed) >> sender % 8 & 1) != 0;
  }
  void toggle_throttle(uint32_t sender) {
    throttled[sender / 8].fetch_xor(static_cast<uint8_t>(1 << sender % 8), std::memory_order_relaxed);
  }

  Offer<>& offer(uint64_t serial) { return offers[serial % kOffers]; }

  // Wakes the owner if it naps. Call after publishing anything that it may be waiting for.
  [[gnu::always_inline]] void ring() {
    if (bell.ring()) [[unlikely]]
      wake();
  }

 private:
  [[gnu::cold]] void wake() noexcept;
};

static_assert(sizeof(Mailbox) == kMailboxBytes);

}  // namespace sm_ll
