// The receiving half of a rank's end of one segment. Not thread-safe, and not to be re-entered.
//
// A poll looks at the list, at the boxes that have carried something lately, and at one of the others.
#pragma once

#include "channel/copy/memcheck.hpp"
#include "channel/plan/tuning.hpp"
#include "channel/transport/sender.hpp"

namespace sm_ll {

// What a look for one particular message found.
enum class Found : uint8_t { nothing, wanted, other };

class Receiver {
 public:
  // `senders` is by rank in the segment.
  Receiver(SegmentView& view, std::span<Endpoint> senders)
      : view_(view), senders_(senders), fragments_(view.mailbox(view.self()).fragments) {}

  // Delivers at most one message from each box and a few from the list, as deliver(endpoint, message), and
  // returns how many.
  template <class Deliver>
  [[gnu::always_inline]] int poll(Deliver&& deliver) {
    int delivered = 0;
    for (size_t index = 0, watched = next_watched(); index < watched; ++index) {
      Endpoint& from = *boxes_[index];
      delivered += take_from_box(from, [&](const Message& message) __attribute__((always_inline)) {
        deliver(from, message);
        return true;
      });
    }
    // So that a sender on the list gets about as many turns as one with a box.
    for (size_t turns = senders_.size() - boxes_.size(); turns > 0 && has_listed(); --turns) {
      Endpoint& from = senders_[next_listed_->source];
      if (!from.received.is_due(next_listed_->sequence)) return watch(from), delivered + 1;
      if (!take_from_list(from, deliver)) break;
      ++delivered;
      if (&from == std::exchange(last_listed_, &from)) break;
    }
    return delivered;
  }

  // Shows `take` the first message that it finds in a box, and removes it if that returns true. Senders take
  // turns, and the list goes first.
  template <class Take>
  [[gnu::always_inline]] Found look_for(Take&& take) {
    if (has_listed()) [[unlikely]] {
      Endpoint& from = senders_[next_listed_->source];
      if (from.received.is_due(next_listed_->sequence)) return Found::other;
      watch(from);
    }
    Found found = Found::nothing;
    const size_t watched = next_watched();
    for (size_t left = watched; left > 0 && found == Found::nothing; --left) {
      if (++turn_ >= watched) turn_ = 0;
      take_from_box(*boxes_[turn_], [&](const Message& message) __attribute__((always_inline)) {
        found = take(message) ? Found::wanted : Found::other;
        return found == Found::wanted;
      });
    }
    return found;
  }

  // The next poll looks everywhere. For a caller that may not poll again soon.
  void watch_all() {
    if (polls_until_review_ == 1) review_boxes();
    busy_ = boxes_.size();
  }

  // Starts to poll a box. Returns the sender of an idle one that should close, if there are now too many.
  Endpoint* add_box(Endpoint& from, const BoxOpened& news);

 private:
  // The boxes to look at are the first so many: the busy ones, and one idle one, which moves up if it has
  // news.
  [[gnu::always_inline]] size_t next_watched() {
    if (--polls_until_review_ == 0) [[unlikely]]
      review_boxes();
    if (busy_ == boxes_.size()) return busy_;
    ++idle_turn_;
    if (idle_turn_ >= boxes_.size() || idle_turn_ < busy_) idle_turn_ = busy_;
    if (BoxStamp stamp(0); boxes_[idle_turn_]->box_in.peek(stamp)) [[unlikely]]
      std::swap(boxes_[idle_turn_], boxes_[busy_++]);
    return busy_;
  }

  [[gnu::always_inline]] bool has_listed() {
    if (next_listed_ == nullptr) next_listed_ = view_.pop(fragments_);
    return next_listed_ != nullptr;
  }

  template <class Take>
  [[gnu::always_inline]] bool take_from_box(Endpoint& from, Take&& take) {
    BoxStamp stamp(0);
    if (!from.received.is_due_in(from.box_in, stamp)) return false;
    const std::byte* head = from.box_in.data();
    Message message{Label(stamp.label()), head, {head + stamp.head_bytes(), stamp.body_bytes()}};
    const Storage storage = message.label.storage();
    bool keeps_block = false;
    if (storage != Storage::with_head) {
      Offset body{};
      std::memcpy(&body, message.body.data(), sizeof(body));
      keeps_block = open_body(from, message, body);
      if (message.body.size() >= tuning::kMinPrefetchedBlock && from.distance.is_far())
        message.next_body = next_block(from, stamp);
      if (from.box_in.position() % 2 != 0) from.box_in.prefetch_next();
    }
    if (!take(message)) return false;
    if (storage != Storage::with_head) {
      const Offset returned = close_body(from, message, keeps_block);
      if (storage == Storage::block)
        from.box_in.give_back(static_cast<uint32_t>(static_cast<size_t>(returned) / kMinBlockBytes));
    }
    from.box_in.pop(stamp);
    from.received.advance();
    from.is_in_burst = false;
    from.mailbox().ring();
    return true;
  }

  template <class Deliver>
  bool take_from_list(Endpoint& from, Deliver&& deliver) {
    Fragment& fragment = *next_listed_;
    Message message{Label(fragment.label), fragment.data, {view_.at(fragment.body), fragment.body_bytes}};
    const bool has_body = message.label.storage() != Storage::with_head;
    const bool keeps_block = has_body && open_body(from, message, fragment.body);
    deliver(from, message);
    if (has_body) fragment.body = close_body(from, message, keeps_block);
    acknowledge(from);
    return true;
  }

  // For a body in the sender's pool. True if we will keep its block.
  [[gnu::always_inline]] bool open_body(Endpoint& from, Message& message, Offset body) const {
    message.body = {view_.at(body), message.body.size()};
    prefetch_start(message.body);
    const bool is_block = message.label.storage() == Storage::block;
    if (is_block)
      mark_as_defined(message.body);  // We may have written undefined bytes there when it was ours.
    const bool keeps_block = is_block && from.swaps_blocks && from.sender->will_swap(from);
    message.awaits_hand_back = !keeps_block && message.label.stores() == Stores::cached &&
                               is_worth_handing_back(message.body.size());
    return keeps_block;
  }

  // Returns what goes back to the sender.
  [[gnu::always_inline]] Offset close_body(Endpoint& from, const Message& message, bool keeps_block) const {
    if (message.awaits_hand_back) hand_back(message.body.data(), message.body.size());
    const Offset body = view_.offset_of(message.body.data());
    return keeps_block ? from.sender->swap_block(body) : body;
  }

  // The body of the message behind this one in the box, if that is there and large too.
  const std::byte* next_block(const Endpoint& from, BoxStamp stamp) const;
  void acknowledge(Endpoint& from);
  void watch(Endpoint& from);
  void review_boxes();

  std::vector<Endpoint*> boxes_;  // Their senders, the busy ones first.
  size_t busy_ = 0;
  size_t turn_ = 0;
  size_t idle_turn_ = 0;
  uint32_t polls_until_review_ = tuning::kPollsPerReview;
  Fragment* next_listed_ = nullptr;
  const Endpoint* last_listed_ = nullptr;
  SegmentView& view_;
  std::span<Endpoint> senders_;
  QueueConsumer<> fragments_;
};

}  // namespace sm_ll
