// One member's end of one segment: ordered messages to and from the other members. Not thread-safe.
#pragma once

#include <vector>

#include "allocator/pool.hpp"
#include "allocator/segment.hpp"
#include "channel/transport/link.hpp"

namespace sm_ll {

// What a look for one particular message found.
enum class Found : uint8_t { nothing, wanted, other };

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
      delivered += link->take_boxed([&](const Message& message) __attribute__((always_inline)) {
        deliver(*link, message);
        return true;
      });
    }
    if (!has_listed()) return delivered;

    Fragment& fragment = *next_listed_;
    Link& link = links_[fragment.source];
    if (is_due(fragment)) {
      const Message message{Label(fragment.label), fragment.head, {fragment.body(), fragment.body_bytes}};
      prefetch_start(message.body);
      deliver(link, message);
      message.finish();
      acknowledge(link);
    }
    return delivered + 1;
  }

  // Shows `take` the first message that it finds in a box, and removes it if that returns true. Senders take
  // turns, and the list goes first.
  template <class Take>
  [[gnu::always_inline]] Found look_for(Take&& take) {
    if (has_listed() && is_due(*next_listed_)) return Found::other;
    Found found = Found::nothing;
    for (size_t left = boxed_.size(); left > 0 && found == Found::nothing; --left) {
      if (++turn_ >= boxed_.size()) turn_ = 0;
      boxed_[turn_]->take_boxed([&](const Message& message) __attribute__((always_inline)) {
        found = take(message) ? Found::wanted : Found::other;
        return found == Found::wanted;
      });
    }
    return found;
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
  [[gnu::always_inline]] bool has_listed() {
    if (next_listed_ == nullptr) next_listed_ = pop(fragments_);
    return next_listed_ != nullptr;
  }
  // Otherwise the box holds earlier messages of this pair.
  bool is_due(const Fragment& fragment) const {
    return fragment.boxed_before == links_[fragment.source].incoming_.position();
  }
  void push(QueueEnds<>& queue, Fragment& fragment) const;
  void acknowledge(Link& link);
  BoxView<> box(uint32_t member, uint32_t index) const;

  Segment segment_;
  std::vector<Link*> boxed_;
  size_t turn_ = 0;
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
