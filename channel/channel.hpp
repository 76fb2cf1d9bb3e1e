// One member's end of one segment: ordered messages to and from the other members. Not thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "allocator/pool.hpp"
#include "allocator/segment.hpp"
#include "channel/counters.hpp"
#include "channel/distance.hpp"
#include "channel/mailbox.hpp"
#include "channel/message.hpp"
#include "queues/fast_box.hpp"

namespace sm_ll {

class Channel;
struct Peer;

// What to do with a message that fits the pair's box when that is full.
enum class WhenBoxIsFull { use_list, refuse };

// Both directions between this member and one other.
class alignas(kCacheLine) Link {
 public:
  // Writes the body with fill(to, stores). False if there is no room; `fill` is not called then.
  template <class Fill>
  [[gnu::always_inline]] bool try_send(Label label, std::span<const std::byte> head, size_t body_bytes,
                                       Fill&& fill, WhenBoxIsFull when_full = WhenBoxIsFull::use_list) {
    if (try_send_boxed(label, head, body_bytes, fill)) [[likely]]
      return true;
    if (when_full == WhenBoxIsFull::refuse && fits_box(body_bytes)) return false;
    Fragment* fragment = take_fragment(head, body_bytes);
    if (fragment == nullptr) return false;
    const Stores stores = distance.stores_for(body_bytes);
    fill(fragment->body(), stores);
    send_fragment(*fragment, label.streamed_if(stores == Stores::streaming));
    return true;
  }

  // The same, but never by the list.
  template <class Fill>
  [[gnu::always_inline]] bool try_send_boxed(Label label, std::span<const std::byte> head, size_t body_bytes,
                                             Fill&& fill) {
    if (!fits_box(body_bytes) || !outgoing_.reserve(head.size(), body_bytes, listed_out_)) [[unlikely]]
      return false;
    distance.measure_now_and_then(body_bytes, [this] { return outgoing_.refresh_credit(); });
    const Stores stores = distance.stores_for(body_bytes);
    const BoxPlace place = outgoing_.place(head.size(), body_bytes);
    // The body first: a store to the cell takes its line from the polling reader, who takes it back.
    fill(place.body, stores);
    if (!head.empty()) std::memcpy(place.head, head.data(), head.size());
    outgoing_.publish(
        {label.streamed_if(stores == Stores::streaming).bits(), head.size(), body_bytes, listed_out_},
        is_in_burst_);
    is_in_burst_ = true;
    ++counters_->box_sends;
    mailbox_->ring();
    return true;
  }

  // For data that may be cut anywhere: calls send(bytes), and returns the bytes sent. If it is other peers,
  // outside MPI perhaps, that hold the large fragments, a smaller piece still gets through.
  template <class Send>
  std::optional<size_t> try_send_piece(size_t bytes, Send&& send) {
    if (send(bytes)) return bytes;
    if (fits_box(bytes) || !holds_no_fragments()) return std::nullopt;
    while (bytes > kSmallestPiece) {
      bytes /= 2;
      if (send(bytes)) return bytes;
    }
    return std::nullopt;
  }

  // Shows the next message to `take`, if it is in the box, and removes it if that returns true. Only the one
  // who may poll the channel may call this.
  template <class Take>
  [[gnu::always_inline]] bool take_boxed(Take&& take) {
    const BoxStamp stamp = incoming_.peek();
    if (!incoming_.is_new(stamp) || stamp.listed_before() != listed_in_) return false;
    const BoxPlace place = incoming_.front(stamp);
    const Label label(stamp.label());
    if (!stamp.is_filler() && !take(Message{label, place.head, {place.body, stamp.body_bytes()}}))
      return false;
    if (!label.is_streamed()) hand_back(place.body, stamp.body_bytes());
    incoming_.pop(stamp);
    is_in_burst_ = false;
    mailbox_->ring();
    return true;
  }

  // The two halves of a send by the list, for a caller that fills the body in between.
  Fragment* take_fragment(std::span<const std::byte> head, size_t body_bytes);
  void send_fragment(Fragment& fragment, Label label);
  void drop_fragment(Fragment& fragment);

  // Whether the other end has read all that was sent.
  bool is_drained();

  Mailbox& mailbox() const { return *mailbox_; }
  Counters& counters() const { return *counters_; }
  Channel& channel() const { return *channel_; }

  Distance distance;
  Peer* peer = nullptr;  // Who is at the other end, for deliveries.

 private:
  friend class Channel;

  bool fits_box(size_t body_bytes) const {
    return outgoing_.is_open() && body_bytes <= outgoing_.largest_body();
  }
  static constexpr size_t kSmallestPiece = 128;

  bool holds_no_fragments() const;
  void claim_box();

  Mailbox* mailbox_ = nullptr;
  Counters* counters_ = nullptr;
  BoxWriter<> outgoing_;
  BoxReader<> incoming_;
  uint16_t listed_out_ = 0;
  uint16_t listed_in_ = 0;
  uint16_t member_ = 0;
  uint8_t claimed_box_ = 0;
  bool is_in_burst_ = false;  // We have sent since we last received.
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
      delivered += link->take_boxed([&](const Message& message) __attribute__((always_inline)) {
        deliver(*link, message);
        return true;
      });
    }
    if (next_listed_ == nullptr) next_listed_ = pop(fragments_);
    if (next_listed_ == nullptr) return delivered;

    // Otherwise the box holds earlier messages of this pair, which the next calls deliver.
    Fragment& fragment = *next_listed_;
    Link& link = links_[fragment.source];
    if (fragment.boxed_before == link.incoming_.position()) {
      deliver(link, Message{Label(fragment.label), fragment.head, {fragment.body(), fragment.body_bytes}});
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
