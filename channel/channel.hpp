// One member's end of one segment: ordered messages to and from the other members. Not thread-safe.
#pragma once

#include <vector>

#include "allocator/pool.hpp"
#include "allocator/segment.hpp"
#include "channel/counters.hpp"
#include "channel/mailbox.hpp"
#include "channel/message.hpp"
#include "queues/fast_box.hpp"

namespace sm_ll {

class Channel;
struct Peer;

// Both directions between this member and one other.
class alignas(kCacheLine) Link {
 public:
  // False if there is no room; nothing is sent then and `fill` is not called.
  template <class Fill>
  [[gnu::always_inline]] bool try_send(Label label, std::span<const std::byte> head, size_t body_bytes,
                                       Fill&& fill, Need need = Need::message) {
    if (outgoing_.is_open() && body_bytes <= outgoing_.largest_body()) [[likely]] {
      if (const auto place = outgoing_.reserve(head.size(), body_bytes)) [[likely]] {
        // The body first: a store to the cell takes its line from the polling reader, who takes it back.
        fill(place->body);
        if (!head.empty()) std::memcpy(place->head, head.data(), head.size());
        outgoing_.publish({0, static_cast<uint8_t>(label.kind), label.tag, static_cast<uint8_t>(head.size()),
                           static_cast<uint16_t>(body_bytes), listed_out_});
        ++counters_->box_sends;
        mailbox_->ring();
        return true;
      }
      if (need == Need::answer) return false;  // A pipeline gains nothing from more in flight.
    }
    Fragment* fragment = take_fragment(head, body_bytes, need);
    if (fragment == nullptr) return false;
    fill(fragment->body());
    send_fragment(*fragment, label);
    return true;
  }

  // The two halves of a send by the list, for a caller that fills the body in between.
  Fragment* take_fragment(std::span<const std::byte> head, size_t body_bytes, Need need = Need::message);
  void send_fragment(Fragment& fragment, Label label);
  void drop_fragment(Fragment& fragment);

  // After a refusal: whether it was other peers, not this one, that took the room.
  bool is_starved() const;

  Mailbox& mailbox() const { return *mailbox_; }
  Channel& channel() const { return *channel_; }

  Peer* peer = nullptr;  // Who is at the other end, for deliveries.

 private:
  friend class Channel;

  void claim_box();

  Mailbox* mailbox_ = nullptr;
  Counters* counters_ = nullptr;
  BoxWriter<> outgoing_;
  BoxReader<> incoming_;
  uint16_t listed_out_ = 0;
  uint16_t listed_in_ = 0;
  uint16_t member_ = 0;
  uint8_t claimed_box_ = 0;
  bool has_tried_claim_ = false;
  Channel* channel_ = nullptr;
};

class Channel {
 public:
  Channel(Segment segment, const Layout& layout, uint32_t self, Counters& counters);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // Delivers at most one message from each box and one from the list, as deliver(link, message), and
  // returns how many. It must not be re-entered.
  template <class Deliver>
  [[gnu::always_inline]] int poll(Deliver&& deliver) {
    int delivered = 0;
    for (Link* link : boxed_) {
      const auto stamp = link->incoming_.peek();
      if (!stamp || stamp->listed_before != link->listed_in_) continue;
      const BoxPlace place = link->incoming_.front(*stamp);
      deliver(*link, Message{{Kind{stamp->kind}, stamp->tag}, place.head, {place.body, stamp->body_bytes}});
      link->incoming_.pop(*stamp);
      link->mailbox_->ring();
      ++delivered;
    }
    if (next_listed_ == nullptr) next_listed_ = pop(fragments_);
    if (next_listed_ == nullptr) return delivered;

    // Otherwise the box holds earlier messages of this pair, which the next calls deliver.
    Fragment& fragment = *next_listed_;
    Link& link = links_[fragment.source];
    if (fragment.boxed_before == link.incoming_.messages()) {
      deliver(link, Message{{Kind{fragment.kind}, fragment.tag},
                            fragment.head,
                            {fragment.body(), fragment.body_bytes}});
      acknowledge(link);
    }
    return delivered + 1;
  }

  // Takes back the fragments that receivers have finished with. It delivers nothing, so it starts no sends.
  void drain_acks();

  Link& link(uint32_t member) { return links_[member]; }
  Mailbox& mailbox(uint32_t member) const { return *links_[member].mailbox_; }
  uint32_t self() const { return self_; }
  const Layout& layout() const { return layout_; }
  const Segment& segment() const { return segment_; }
  std::byte* at(size_t offset) const { return segment_.bytes().data() + offset; }
  std::span<std::byte> own_share() const { return {at(layout_.share_at(self_)), layout_.share_bytes}; }
  size_t fragments_in_use() const { return pool_.in_use(); }

 private:
  friend class Link;

  Fragment* fragment_at(Offset offset) const {
    return reinterpret_cast<Fragment*>(at(static_cast<size_t>(offset)));
  }
  auto link_at() const {
    return [this](Offset offset) -> QueueLink<>& { return fragment_at(offset)->next; };
  }
  Fragment* pop(QueueConsumer<>& queue) const {
    const Offset offset = queue.pop(link_at());
    return offset == Offset::none ? nullptr : fragment_at(offset);
  }
  void push(QueueEnds<>& queue, Fragment& fragment) const;
  void acknowledge(Link& link);
  BoxView<> box(uint32_t member, uint32_t index) const;

  Segment segment_;
  std::vector<Link*> boxed_;
  Fragment* next_listed_ = nullptr;
  QueueConsumer<> fragments_;
  QueueConsumer<> acks_;
  std::vector<Link> links_;
  Layout layout_;
  uint32_t self_;
  Counters& counters_;
  Pool pool_;
};

}  // namespace sm_ll
