// A piece of work that either of two ranks can finish, since the other may have left MPI. Exactly one does.
//
//   open --(peer) accept--> accepted --(peer) finish--> done or failed
//     '---(owner) withdraw--> failed
//
// The word holds a serial number above the state, so a late peer cannot accept a later offer.
#pragma once

#include "queues/memory.hpp"

namespace sm_ll {

enum class OfferState : uint64_t { open, accepted, done, failed };

template <class Memory = NativeMemory>
class Offer {
 public:
  // Relaxed: the message that names the offer to the peer publishes it.
  void open(uint64_t serial) { word_.store(encode(serial, OfferState::open), std::memory_order_relaxed); }

  // Relaxed: a peer that must not miss a withdrawal has learnt of it by a later message.
  bool is_open(uint64_t serial) const {
    return word_.load(std::memory_order_relaxed) == encode(serial, OfferState::open);
  }

  bool accept(uint64_t serial) { return leave_open(serial, OfferState::accepted); }
  bool withdraw(uint64_t serial) { return leave_open(serial, OfferState::failed); }

  void finish(uint64_t serial, bool done) {
    // Release: the peer's copy. Pairs with state.
    word_.store(encode(serial, done ? OfferState::done : OfferState::failed), std::memory_order_release);
  }

  OfferState state() const {
    return OfferState{word_.load(std::memory_order_acquire) & 3};  // Pairs with finish.
  }

 private:
  static uint64_t encode(uint64_t serial, OfferState state) {
    return serial << 2 | static_cast<uint64_t>(state);
  }

  // Relaxed: it only picks a winner.
  bool leave_open(uint64_t serial, OfferState state) {
    uint64_t expected = encode(serial, OfferState::open);
    return word_.compare_exchange_strong(expected, encode(serial, state), std::memory_order_relaxed);
  }

  typename Memory::template Atomic<uint64_t> word_;
};

}  // namespace sm_ll
