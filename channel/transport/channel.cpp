#include "channel/transport/channel.hpp"

namespace sm_ll {
namespace {

Mailbox& mailbox_in(const Segment& segment, const Layout& layout, uint32_t member) {
  return *reinterpret_cast<Mailbox*>(segment.bytes().data() + layout.mailbox_at(member));
}

}  // namespace

Channel::Channel(Segment segment, const Layout& layout, uint32_t self, Counters& counters)
    : segment_(std::move(segment)),
      fragments_(mailbox_in(segment_, layout, self).fragments),
      acks_(mailbox_in(segment_, layout, self).acks),
      links_(layout.members),
      layout_(layout),
      self_(self),
      counters_(counters) {
  for (uint32_t member = 0; member < layout.members; ++member) {
    Link& link = links_[member];
    link.mailbox_ = &mailbox_in(segment_, layout, member);
    link.counters_ = &counters;
    link.member_ = static_cast<uint16_t>(member);
    link.channel_ = this;
  }
  if (self < layout.senders) pool_ = Pool(at(layout.pool_at(self)), layout);
  counters_.segment_bytes += layout_.total_bytes();
}

Channel::~Channel() { counters_.segment_bytes -= layout_.total_bytes(); }

void Channel::drain_acks() {
  const size_t before = pool_.in_use();
  while (Fragment* fragment = pop(acks_)) pool_.give_back(*fragment);
  if (pool_.in_use() != before) ++counters_.ack_drains;
}

void Channel::push(QueueEnds<>& queue, Fragment& fragment) const {
  queue.push(static_cast<Offset>(reinterpret_cast<std::byte*>(&fragment) - at(0)), link_at());
}

void Channel::acknowledge(Link& link) {
  Fragment& fragment = *std::exchange(next_listed_, nullptr);
  ++link.listed_in_;
  if (fragment.box != 0 && !link.incoming_.is_open()) {
    link.incoming_ = BoxReader<>(box(self_, fragment.box - 1U));
    boxed_.push_back(&link);
  }
  push(link.mailbox_->acks, fragment);
  link.mailbox_->ring();
}

BoxView<> Channel::box(uint32_t member, uint32_t index) const {
  std::byte* start = at(layout_.box_at(member, index));
  std::byte* cells = start + kLinePair;
  return {reinterpret_cast<std::atomic<uint64_t>*>(start), reinterpret_cast<BoxCell<>*>(cells),
          cells + layout_.box_cells * kCacheLine, layout_.box_cells, layout_.box_spill_bytes};
}

}  // namespace sm_ll
