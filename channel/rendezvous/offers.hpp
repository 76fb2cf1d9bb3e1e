// Hands out the offers in this rank's mailbox. The caller holds the node's lock.
#pragma once

#include <bitset>

#include "channel/node.hpp"
#include "channel/plan/tuning.hpp"

namespace sm_ll {

class Offers {
 public:
  explicit Offers(Node& node) : node_(node) {}

  // Returns the serial, or 0 if all are in use.
  uint64_t open() {
    if (busy_.all()) return 0;
    while (busy_.test(++last_serial_ % Mailbox::kOffers)) {
    }
    busy_.set(last_serial_ % Mailbox::kOffers);
    at(last_serial_).open(last_serial_);
    return last_serial_;
  }

  // For work that we can do as well without the peer. A request that was taken back takes up room until the
  // peer has read it, so until then this returns 0.
  uint64_t open_unless_away(Endpoint& peer) {
    if (!node_.plan().shares_cma_copies || (peer.has_missed_offer && !node_.sender().has_read_all(peer)))
      return 0;
    peer.has_missed_offer = false;
    return open();
  }

  bool withdraw_from(Endpoint& peer, uint64_t serial) {
    peer.has_missed_offer = at(serial).withdraw(serial);
    return peer.has_missed_offer;
  }

  Offer<>& at(uint64_t serial) const { return node_.own_mailbox().offer(serial); }
  void close(uint64_t serial) { busy_.reset(serial % Mailbox::kOffers); }

 private:
  Node& node_;
  uint64_t last_serial_ = 0;
  std::bitset<Mailbox::kOffers> busy_;
};

// For the wait on a peer that has accepted an offer. Such a peer waits for nothing, but under fault tolerance
// it may die.
class Deathwatch {
 public:
  explicit Deathwatch(const Endpoint& peer) : peer_(peer) {}

  bool has_died() {
    return ++looks_ % tuning::kPollsPerLookForDeath == 0 && peer_.cma.has_ended(peer_.record);
  }

 private:
  const Endpoint& peer_;
  uint32_t looks_ = 0;
};

}  // namespace sm_ll
