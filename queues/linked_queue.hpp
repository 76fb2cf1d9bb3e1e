// The Nemesis queue: many producers, one consumer, no capacity, because the link lives in the element.
//
//   head --> [a|next] --> [b|next] --> [c|0] <-- tail
//
// | Field | Writer                                       | Reader    | Line          |
// |-------|----------------------------------------------|-----------|---------------|
// | tail  | producers; the consumer when it empties it   | the same  | QueueEnds     |
// | head  | the producer that found it empty; consumer   | consumer  | QueueEnds     |
// | next  | the element's producer, then its successor's | consumer  | the element's |
//
// Head and tail share a line because a producer that finds the queue empty writes both. While the queue is
// busy, the consumer works from a private copy of the head and stays off that line.
#pragma once

#include "queues/memory.hpp"

namespace sm_ll {

// Bytes from the start of the segment. No element lies at 0.
enum class Offset : uint64_t { none = 0 };

template <class Memory = NativeMemory>
using QueueLink = typename Memory::template Atomic<Offset>;

template <class Memory = NativeMemory>
struct QueueEnds {
  QueueLink<Memory> tail;
  QueueLink<Memory> head;

  // link_at(offset) gives the QueueLink of the element there.
  template <class LinkAt>
  void push(Offset element, LinkAt&& link_at) {
    link_at(element).store(Offset::none, std::memory_order_relaxed);
    // Release: our cleared link comes before the next producer's store to it, through this same exchange.
    // Acquire: that, and the consumer's cleared head comes before our store to it, through pop's CAS.
    const Offset previous = tail.exchange(element, std::memory_order_acq_rel);
    // Release: the element's contents, to the acquire of head or next in pop.
    if (previous == Offset::none) {
      head.store(element, std::memory_order_release);
    } else {
      link_at(previous).store(element, std::memory_order_release);
    }
  }
};

template <class Memory = NativeMemory>
class QueueConsumer {
 public:
  explicit QueueConsumer(QueueEnds<Memory>& ends) : ends_(&ends) {}

  // Also reports none while a producer is between its swap and its link: it may be off the CPU.
  template <class LinkAt>
  Offset pop(LinkAt&& link_at) {
    if (first_ == Offset::none) {
      first_ = ends_->head.load(std::memory_order_acquire);  // Pairs with the head store in push.
      if (first_ == Offset::none) return Offset::none;
      ends_->head.store(Offset::none, std::memory_order_relaxed);
    }
    const Offset element = first_;
    const Offset next = link_at(element).load(std::memory_order_acquire);  // Pairs with push's link store.
    if (next == Offset::none) {
      Offset expected = element;
      // Release: the cleared head, to the exchange in push.
      if (!ends_->tail.compare_exchange_strong(expected, Offset::none, std::memory_order_release)) {
        return Offset::none;
      }
    }
    first_ = next;
    return element;
  }

 private:
  QueueEnds<Memory>* ends_;
  Offset first_ = Offset::none;
};

}  // namespace sm_ll
