// Both directions between this member of a segment and one other. Not thread-safe.
#pragma once

#include <optional>
#include <vector>

#include "channel/transport/counters.hpp"
#include "channel/transport/distance.hpp"
#include "channel/transport/mailbox.hpp"
#include "channel/transport/message.hpp"
#include "queues/fast_box.hpp"

namespace sm_ll {

class Channel;
struct Endpoint;

// What to do with a message that fits the pair's box when that is full.
enum class WhenBoxIsFull { use_list, refuse };

class alignas(kCacheLine) Link {
 public:
  // Writes the body with fill(to, stores). False if there is no room; `fill` is not called then.
  template <class Fill>
  [[gnu::always_inline]] bool try_send(Label label, std::span<const std::byte> head, size_t body_bytes,
                                       Fill&& fill, WhenBoxIsFull when_full = WhenBoxIsFull::use_list) {
    if (std::byte* tray = suits_tray(body_bytes) ? take_tray(head.size(), body_bytes) : nullptr) {
      fill(tray, Stores::cached);
      send_tray({tray, body_bytes}, label, head);
      return true;
    }
    if (try_send_boxed(label, head, body_bytes, fill)) [[likely]]
      return true;
    if (when_full == WhenBoxIsFull::refuse && fits_box(body_bytes)) return false;
    Fragment* fragment = take_fragment(head, body_bytes);
    if (fragment == nullptr) return false;
    const Stores stores = distance.stores_for(body_bytes);
    fill(fragment->body(), stores);
    send_fragment(*fragment, label.with(carriage_of(stores)));
    return true;
  }

  // The same, but never by the list.
  template <class Fill>
  [[gnu::always_inline]] bool try_send_boxed(Label label, std::span<const std::byte> head, size_t body_bytes,
                                             Fill&& fill) {
    if (!fits_box(body_bytes) || !outgoing_.reserve(head.size(), body_bytes, listed_stamp())) [[unlikely]]
      return false;
    measure_distance(body_bytes);
    const Stores stores = distance.stores_for(body_bytes);
    const BoxPlace place = outgoing_.place(head.size(), body_bytes);
    // The body first: a store to the cell takes its line from the polling reader, who takes it back.
    fill(place.body, stores);
    if (!head.empty()) std::memcpy(place.head, head.data(), head.size());
    outgoing_.publish({label.with(carriage_of(stores)).bits(), head.size(), body_bytes, listed_stamp()},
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
    if (!stamp.is_filler()) [[likely]] {
      const BoxPlace place = incoming_.front(stamp);
      const Label label(stamp.label());
      const bool is_on_tray = label.carriage() == Carriage::on_tray;
      const std::span<std::byte> body =
          is_on_tray ? tray_named_in(place.body) : std::span(place.body, stamp.body_bytes());
      const Message message{label, place.head, body};
      prefetch_start(message.body);
      if (!take(message)) return false;
      is_on_tray ? trays_.push_back(body.data()) : message.finish();
    }
    incoming_.pop(stamp);
    is_in_burst_ = false;
    mailbox_->ring();
    return true;
  }

  // The two halves of a send by the list, for a caller that fills the body in between.
  Fragment* take_fragment(std::span<const std::byte> head, size_t body_bytes);
  void send_fragment(Fragment& fragment, Label label);
  void drop_fragment(Fragment& fragment);

  // Call for each body that goes either way.
  [[gnu::always_inline]] void measure_distance(size_t bytes) {
    distance.measure_now_and_then(bytes,
                                  [this] { return outgoing_.is_open() && outgoing_.refresh_credit(); });
  }

  // Whether a pipeline is known to beat the kernel's copy: it has room, and the cores share a cache.
  bool favours_pipeline() const;

  // A mark for all that has been sent so far, and whether the other end has read that.
  uint32_t mark() const { return outgoing_.position() + listed_out_; }
  bool has_read(uint32_t mark);

  Mailbox& mailbox() const { return *mailbox_; }
  Counters& counters() const { return *counters_; }
  Channel& channel() const { return *channel_; }

  Distance distance;
  Endpoint* peer = nullptr;  // Who is at the other end, for deliveries.

 private:
  friend class Channel;

  bool fits_box(size_t body_bytes) const {
    return outgoing_.is_open() && body_bytes <= outgoing_.largest_body();
  }
  static constexpr size_t kSmallestPiece = 128;

  // A tray belongs to whichever end read it last, and so has its lines in the cache: in an exchange, they
  // cross between the cores once for each message, where those of a ring cross twice.
  bool suits_tray(size_t body_bytes) const {
    return body_bytes > BoxCell<>::kDataBytes && body_bytes <= tray_bytes_ && !trays_.empty();
  }
  std::byte* take_tray(size_t head_bytes, size_t body_bytes);
  void send_tray(std::span<std::byte> tray, Label label, std::span<const std::byte> head);
  std::span<std::byte> tray_named_in(const std::byte* body) const;

  uint16_t listed_stamp() const { return static_cast<uint16_t>(listed_out_); }
  bool holds_no_fragments() const;
  void claim_box();

  Mailbox* mailbox_ = nullptr;
  Counters* counters_ = nullptr;
  BoxWriter<> outgoing_;
  BoxReader<> incoming_;
  uint32_t listed_out_ = 0;
  uint16_t listed_in_ = 0;
  uint16_t member_ = 0;
  uint8_t claimed_box_ = 0;
  bool is_in_burst_ = false;  // We have sent since we last received.
  bool has_tried_claim_ = false;
  uint32_t tray_bytes_ = 0;  // Set with the outgoing box.
  std::vector<std::byte*> trays_;
  Channel* channel_ = nullptr;
};

}  // namespace sm_ll
