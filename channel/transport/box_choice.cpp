// Which peers have a sender's fast boxes: those that it has sent to lately.
#include <algorithm>

#include "channel/transport/sender.hpp"

namespace sm_ll {

// Called after each send by the list to a peer without a box.
void Sender::consider_box(Endpoint& to) {
  if (boxes_.empty() || to.local_rank == view_.self()) return;
  ++sends_since_review_;
  if (++to.sends_without_box < to.sends_before_box) return;
  to.sends_without_box = 0;

  const auto find_free = [this] { return std::ranges::find(boxes_, nullptr, &OutgoingBox::reader); };
  if (sends_since_review_ >= plan_.sends_between_box_reviews && find_free() == boxes_.end()) review_boxes();
  const auto box = find_free();
  if (box == boxes_.end() || !pool_.has_fragments(to.holdings, 1)) return;

  const auto index = static_cast<uint32_t>(box - boxes_.begin());
  const BoxWriter<> writer(view_.box(view_.self(), index));
  const BoxOpened news{index, view_.mailbox(view_.self()).leases[index].load(std::memory_order_relaxed)};
  if (!try_send(to, {Kind::transport, TransportTag::box_opened}, head_bytes(news), 0,
                [](std::byte*, Stores) {}))
    return;
  to.box_out = writer;
  to.outgoing_box = &*box;
  box->reader = &to;
  box->settled_position = 0;
  box->position_at_review = UINT32_MAX;
}

// Frees the boxes that have carried nothing since the last review. Reviews are so far apart that a loop over
// all peers keeps the boxes that it has, instead of passing them round.
void Sender::review_boxes() {
  sends_since_review_ = 0;
  for (OutgoingBox& box : boxes_) {
    const uint32_t position = box.reader->box_out.position();
    if (std::exchange(box.position_at_review, position) == position) close(box);
  }
}

void Sender::close_box_if_read(Endpoint& to) {
  if (!to.box_out.is_open()) return;
  close(*to.outgoing_box);
  // A reader with more busy senders than boxes would otherwise spend its time opening them.
  to.sends_before_box =
      static_cast<uint16_t>(std::min(2 * to.sends_before_box + 16, tuning::kMaxSendsBeforeBox));
}

void Sender::close(OutgoingBox& box) {
  Endpoint& reader = *box.reader;
  settle(box);
  if (reader.box_out.credit() != reader.box_out.position()) return;
  BoxWriter<>::end_lease(view_.mailbox(view_.self()).leases[static_cast<size_t>(&box - boxes_.data())]);
  reader.box_out = {};
  reader.outgoing_box = nullptr;
  box.reader = nullptr;
}

}  // namespace sm_ll
