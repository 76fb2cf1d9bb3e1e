// A mapped segment, read through its plan.
#pragma once

#include "allocator/segment.hpp"
#include "channel/transport/counters.hpp"
#include "channel/transport/mailbox.hpp"

namespace sm_ll {

class SegmentView {
 public:
  SegmentView(Segment segment, Plan plan, uint32_t self, Counters& counters)
      : segment_(std::move(segment)), plan_(std::move(plan)), self_(self), counters_(counters) {
    counters_.segment_bytes += plan_.total_bytes();
  }
  SegmentView(const SegmentView&) = delete;
  SegmentView& operator=(const SegmentView&) = delete;
  ~SegmentView() { counters_.segment_bytes -= plan_.total_bytes(); }

  const Segment& segment() const { return segment_; }
  const Plan& plan() const { return plan_; }
  uint32_t self() const { return self_; }
  Counters& counters() const { return counters_; }

  std::byte* at(size_t offset) const { return segment_.bytes().data() + offset; }
  std::byte* at(Offset offset) const { return at(static_cast<size_t>(offset)); }
  Offset offset_of(const void* place) const {
    return Offset{static_cast<size_t>(static_cast<const std::byte*>(place) - at(0))};
  }

  Mailbox& mailbox(uint32_t rank) const { return *reinterpret_cast<Mailbox*>(at(plan_.mailbox_at(rank))); }
  FastBox<>& box(uint32_t rank, uint32_t index) const {
    return *reinterpret_cast<FastBox<>*>(at(plan_.box_at(rank, index)));
  }
  Fragment& fragment(Offset offset) const { return *reinterpret_cast<Fragment*>(at(offset)); }

  void push(QueueEnds<>& list, Fragment& element) const { list.push(offset_of(&element), link_at()); }
  Fragment* pop(QueueConsumer<>& list) const {
    const Offset offset = list.pop(link_at());
    return offset == Offset::none ? nullptr : &fragment(offset);
  }

 private:
  struct LinkAt {
    const SegmentView& view;
    QueueLink<>& operator()(Offset offset) const { return view.fragment(offset).next; }
  };
  LinkAt link_at() const { return {*this}; }

  Segment segment_;
  Plan plan_;
  uint32_t self_;
  Counters& counters_;
};

}  // namespace sm_ll
