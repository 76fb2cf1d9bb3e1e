// The words of the segment through which peers reach a rank.
//
// | Field           | Writer                        | Reader                        | Lines |
// |-----------------|-------------------------------|-------------------------------|-------|
// | fragments       | senders, owner                | owner, polling                | 0-1   |
// | acks            | receivers, owner              | owner, when its pool is empty | 2-3   |
// | bell, congested | owner, rarely; ringers        | every sender, cached          | 4     |
// | boxes_claimed   | senders, once each            | senders                       | 4     |
// | detours         | threaded senders, rarely      | owner                         | 4     |
// | blocked         | owner, before a long nap      | ranks that suspect a deadlock | 4     |
// | offers          | owner and one peer each       | the same                      | 6-9   |
#pragma once

#include <array>

#include "channel/plan/layout.hpp"
#include "queues/doorbell.hpp"
#include "queues/linked_queue.hpp"
#include "queues/offer.hpp"

namespace sm_ll {

struct Mailbox {
  static constexpr size_t kOffers = 32;

  alignas(kLinePair) QueueEnds<> fragments;
  alignas(kLinePair) QueueEnds<> acks;

  // These five are hints or tickets that publish nothing, so all access is relaxed.
  alignas(kLinePair) Doorbell<> bell;
  std::atomic<uint32_t> congested;  // The owner holds enough unexpected data: send it envelopes only.
  std::atomic<uint32_t> boxes_claimed;
  std::atomic<uint32_t> detours;  // Steps of collectives on their way to the owner as messages.
  std::atomic<uint64_t> blocked;  // See deadlock.hpp.

  alignas(kLinePair) std::array<Offer<>, kOffers> offers;

  // Wakes the owner if it naps. Call after publishing anything that it may be waiting for.
  [[gnu::always_inline]] void ring() {
    if (bell.ring()) [[unlikely]]
      wake();
  }

 private:
  [[gnu::cold]] void wake() noexcept;
};

static_assert(sizeof(Mailbox) == Layout::kMailboxBytes);

}  // namespace sm_ll
