// Hands out the offers in this rank's mailbox. The caller holds the node's lock.
#pragma once

#include <bitset>

#include "channel/transport/mailbox.hpp"

namespace sm_ll {

inline Offer<>& offer_in(Mailbox& mailbox, uint64_t serial) {
  return mailbox.offers[serial % Mailbox::kOffers];
}

class Offers {
 public:
  // Returns the serial, or 0 if all are in use.
  uint64_t open(Mailbox& own) {
    if (busy_.all()) return 0;
    while (busy_.test(++last_serial_ % Mailbox::kOffers)) {
    }
    busy_.set(last_serial_ % Mailbox::kOffers);
    offer_in(own, last_serial_).open(last_serial_);
    return last_serial_;
  }

  void close(uint64_t serial) { busy_.reset(serial % Mailbox::kOffers); }

 private:
  uint64_t last_serial_ = 0;
  std::bitset<Mailbox::kOffers> busy_;
};

}  // namespace sm_ll
