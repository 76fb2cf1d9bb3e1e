// The sending half of a rank's end of one segment. Not thread-safe.
//
// A message's head goes into a cell of the pair's fast box if there is one, and else into a fragment on the
// receiver's list. A body that does not fit beside it comes from the pool. Room comes back by the box's
// credit or by the ack list, and is looked for only when it is needed.
#pragma once

#include "channel/transport/endpoint.hpp"
#include "channel/transport/message.hpp"
#include "channel/transport/segment_view.hpp"

namespace sm_ll {

struct Body {
  Offset offset = Offset::none;
  uint16_t bytes = 0;
  Storage storage = Storage::with_head;
  Stores stores = Stores::cached;
};

struct OutgoingBox {
  // The body of a message that may not have been read yet.
  struct Unread {
    Offset offset;
    uint32_t position;
    uint16_t bytes;
    Storage storage;
  };

  Endpoint* reader = nullptr;
  uint32_t first_unread = 0;
  uint32_t end_unread = 0;
  uint32_t unread_blocks = 0;
  uint32_t settled_position = 0;
  uint32_t position_at_review = 0;
  std::array<Unread, FastBox<>::kHalves> unread{};  // A ring.

  Unread& at(uint32_t index) { return unread[index % unread.size()]; }
};

// The messages of Kind::transport.
enum class TransportTag : uint8_t { box_opened, close_box, split_start, split_piece };
struct BoxOpened {
  uint32_t index;
  uint32_t lease;
};

class Sender {
 public:
  explicit Sender(SegmentView& view);

  void attach(Endpoint& to, uint32_t rank_in_segment);

  // The shortest path: all of the message in a cell. Writes the body with fill(to, stores).
  template <class Fill>
  [[gnu::always_inline]] bool try_send_in_cell(Endpoint& to, Label label, std::span<const std::byte> head,
                                               size_t bytes, Fill&& fill) {
    const size_t total = head.size() + bytes;
    if (total > kCellDataBytes || !to.box_out.is_open() || !to.box_out.reserve(total)) [[unlikely]]
      return false;
    std::byte* cell = to.box_out.data();
    fill(cell + head.size(), Stores::cached);
    if (!head.empty()) std::memcpy(cell, head.data(), head.size());
    publish(to, {label.bits(), head.size(), bytes, to.sent.advance()}, total);
    return true;
  }

  // By the pair's box, with the body in the pool if it does not fit the cell.
  template <class Fill>
  [[gnu::always_inline]] bool try_send_boxed(Endpoint& to, Label label, std::span<const std::byte> head,
                                             size_t bytes, Fill&& fill) {
    if (head.size() + bytes <= kCellDataBytes) return try_send_in_cell(to, label, head, bytes, fill);
    const size_t cell_bytes = head.size() + sizeof(Offset);
    if (!to.box_out.is_open() || !to.box_out.reserve(cell_bytes)) return false;
    const Body body = take_body_for_box(to, bytes);
    if (body.offset == Offset::none) return false;
    const bool is_answer = !to.is_in_burst;
    // The body first: a store to the cell takes its line from the polling reader, who takes it back.
    fill(view_.at(body.offset), body.stores);
    std::byte* cell = to.box_out.data();
    if (!head.empty()) std::memcpy(cell, head.data(), head.size());
    std::memcpy(cell + head.size(), &body.offset, sizeof(Offset));
    publish(to, {label.with(body.storage, body.stores).bits(), head.size(), bytes, to.sent.advance()},
            cell_bytes);
    if (is_answer) prepare_next_answer(to, body);
    return true;
  }

  // False if there is no room; `fill` is not called then. The body is at most one block.
  template <class Fill>
  [[gnu::always_inline]] bool try_send(Endpoint& to, Label label, std::span<const std::byte> head,
                                       size_t bytes, Fill&& fill, Priority priority = Priority::data) {
    if (try_send_boxed(to, label, head, bytes, fill)) return true;
    const Slot slot = reserve(to, head.size(), bytes, priority);
    if (slot.data == nullptr) return false;
    fill(slot.data, slot.body.stores);
    commit(to, slot, label, head);
    return true;
  }

  // The two halves of a send by the list, for a caller that fills the body in between.
  struct Slot {
    std::byte* data = nullptr;  // Null if there is no room.
    Fragment* fragment = nullptr;
    Body body;
  };
  Slot reserve(Endpoint& to, size_t head_bytes, size_t bytes, Priority priority);
  void shrink(Endpoint& to, Slot& slot, size_t bytes);
  void commit(Endpoint& to, const Slot& slot, Label label, std::span<const std::byte> head);
  void cancel(Endpoint& to, const Slot& slot);

  // Whether so many blocks, or with 1 a body of `bytes`, can be sent now. `fast` asks that they need no
  // fragments if the pair has a box.
  bool has_room(Endpoint& to, size_t pieces, size_t bytes, bool fast);
  // Whether a message without a body could be sent. It looks for no new room.
  bool may_send_head(const Endpoint& to, Priority priority) const;

  // Takes back all that receivers have finished with. It delivers nothing, so it starts no sends.
  void reclaim();
  // Grows whenever room comes back.
  uint64_t returns() const { return returns_; }
  bool has_read_all(Endpoint& to);

  // For the receiving half, which has read a block from this peer. See Pool::swap_block.
  bool will_swap(Endpoint& from);
  Offset swap_block(Offset received) { return pool_.swap_block(received); }

  // The reader polls too many boxes.
  void close_box_if_read(Endpoint& to);

  // Call for each large body that goes either way.
  static void measure_distance(Endpoint& to, size_t bytes) {
    to.distance.measure_now_and_then(bytes,
                                     [&] { return to.box_out.is_open() && to.box_out.refresh_credit(); });
  }

  const Plan& plan() const { return plan_; }
  size_t fragments_in_use() const { return pool_.fragments_in_use(); }

 private:
  [[gnu::always_inline]] void publish(Endpoint& to, BoxStamp stamp, size_t cell_bytes) {
    to.box_out.publish(stamp, cell_bytes, std::exchange(to.is_in_burst, true));
    ++counters_.box_sends;
    to.mailbox().ring();
  }

  Body take_body_for_box(Endpoint& to, size_t bytes);
  Body take_body(Endpoint& to, size_t bytes, bool may_take_block);
  Body take_body_after_reclaim(Endpoint& to, size_t bytes, bool may_take_block);
  Body try_take_lines(Endpoint& to, size_t bytes);
  Body try_take_block(Endpoint& to, size_t bytes);
  bool prefers_block(size_t bytes) const;
  void prepare_next_answer(Endpoint& to, Body last);
  bool has_room_now(Endpoint& to, size_t pieces, size_t bytes, bool fast);
  void give_back(Endpoint& to, const Body& body);
  void drain_acks();
  void settle(OutgoingBox& box);

  // In box_choice.cpp.
  void consider_box(Endpoint& to);
  void review_boxes();
  void close(OutgoingBox& box);

  Counters& counters_;
  SegmentView& view_;
  const Plan& plan_;
  Pool pool_;
  QueueConsumer<> acks_;
  std::vector<Endpoint*> holders_;  // By fragment.
  std::vector<OutgoingBox> boxes_;
  uint64_t returns_ = 0;
  uint32_t sends_since_review_ = 0;
};

}  // namespace sm_ll
