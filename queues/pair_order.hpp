// Keeps the order of one sender's messages, each of which may come by its fast box or by the list.
#pragma once

#include "queues/fast_box.hpp"

namespace sm_ll {

// Fewer than 2^16 of a pair's messages are ever in flight.
class PairOrder {
 public:
  // If a message on the list is not due, the missing ones are in the box: the list's acquire shows them.
  bool is_due(uint16_t sequence) const { return sequence == next_; }

  // If a message in the box is not due, the missing ones are on the list, or are about to be.
  template <class Reader>
  [[gnu::always_inline]] bool is_due_in(Reader& box, BoxStamp& stamp) const {
    return box.peek(stamp) && is_due(stamp.sequence());
  }

  uint16_t advance() { return next_++; }

 private:
  uint16_t next_ = 0;
};

}  // namespace sm_ll
