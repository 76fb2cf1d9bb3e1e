#include "channel/transport/receiver.hpp"

#include <algorithm>
#include <ranges>

namespace sm_ll {

const std::byte* Receiver::next_block(const Endpoint& from, BoxStamp stamp) const {
  BoxStamp next(0);
  const std::byte* head = from.box_in.peek_behind(stamp, next);
  if (head == nullptr || Label(next.label()).storage() != Storage::block ||
      next.body_bytes() < tuning::kMinPrefetchedBlock)
    return nullptr;
  from.box_in.prefetch_next();
  Offset body{};
  std::memcpy(&body, head + next.head_bytes(), sizeof(body));
  return view_.at(body);
}

void Receiver::acknowledge(Endpoint& from) {
  Fragment& fragment = *std::exchange(next_listed_, nullptr);
  Mailbox& mailbox = view_.mailbox(fragment.source);
  from.received.advance();
  from.is_in_burst = false;
  view_.push(mailbox.acks, fragment);
  mailbox.ring();
}

Endpoint* Receiver::add_box(Endpoint& from, const BoxOpened& news) {
  const uint32_t sender = *from.local_rank;
  if (!from.box_in.is_open()) boxes_.push_back(&from);
  from.box_in = {view_.box(sender, news.index), view_.mailbox(sender).leases[news.index], news.lease};
  from.position_at_review = UINT32_MAX;
  from.is_asked_to_close_box = false;
  watch(from);

  const auto stays = [](const Endpoint* other) {
    return !other->is_asked_to_close_box && other->box_in.is_ours();
  };
  if (std::ranges::count_if(boxes_, stays) <= std::ptrdiff_t{view_.plan().inputs.fast_boxes}) return nullptr;
  Endpoint* idlest = *std::ranges::find_if(std::views::reverse(boxes_), stays);
  idlest->is_asked_to_close_box = true;
  return idlest;
}

void Receiver::watch(Endpoint& from) {
  const auto idle = std::span(boxes_).subspan(busy_);
  if (const auto place = std::ranges::find(idle, &from); place != idle.end())
    std::swap(*place, boxes_[busy_++]);
}

void Receiver::review_boxes() {
  polls_until_review_ = tuning::kPollsPerReview;
  std::erase_if(boxes_, [](Endpoint* from) {
    if (from->box_in.is_ours()) return false;
    from->box_in = {};
    return true;
  });
  busy_ = 0;
  for (Endpoint*& from : boxes_) {
    const uint32_t position = from->box_in.position();
    if (std::exchange(from->position_at_review, position) != position) std::swap(from, boxes_[busy_++]);
  }
}

}  // namespace sm_ll
