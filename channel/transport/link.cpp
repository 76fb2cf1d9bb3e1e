#include "channel/transport/link.hpp"

#include "channel/transport/channel.hpp"

namespace sm_ll {
namespace {

// Where boxes are scarce, start-up traffic must not take them from the pairs that will be busy.
constexpr uint16_t kMessagesBeforeClaim = 32;
// Acks are taken in batches, early enough that the fragments in use stay in the cache.
constexpr size_t kFragmentsBeforeDrain = 64;

struct TrayNote {
  size_t offset;
  size_t bytes;
};
static_assert(Fragment::kInlineBytes + sizeof(TrayNote) <= BoxCell<>::kDataBytes);

}  // namespace

Fragment* Link::take_fragment(std::span<const std::byte> head, size_t body_bytes) {
  Pool& pool = channel_->pool_;
  if (pool.in_use() % kFragmentsBeforeDrain == kFragmentsBeforeDrain - 1) channel_->drain_acks();
  Fragment* fragment = pool.take(body_bytes, member_, false);
  if (fragment == nullptr) {
    channel_->drain_acks();
    fragment = pool.take(body_bytes, member_, true);
    if (fragment == nullptr) {
      ++counters_->pool_exhaustions;
      return nullptr;
    }
  }
  counters_->peak_fragments = std::max<uint64_t>(counters_->peak_fragments, pool.in_use());
  fragment->head_bytes = static_cast<uint8_t>(head.size());
  fragment->body_bytes = static_cast<uint16_t>(body_bytes);
  if (!head.empty()) std::memcpy(fragment->head, head.data(), head.size());
  return fragment;
}

void Link::send_fragment(Fragment& fragment, Label label) {
  const bool is_self = member_ == channel_->self_;
  ++(is_self ? counters_->self_sends : counters_->list_sends);
  ++listed_out_;
  if (!has_tried_claim_ && !is_self) claim_box();
  fragment.boxed_before = outgoing_.position();
  fragment.box = claimed_box_;
  fragment.source = static_cast<uint16_t>(channel_->self_);
  fragment.label = label.bits();
  channel_->push(mailbox_->fragments, fragment);
  mailbox_->ring();
}

void Link::drop_fragment(Fragment& fragment) { channel_->pool_.give_back(fragment); }

bool Link::holds_no_fragments() const { return channel_->pool_.is_idle(member_); }

bool Link::favours_pipeline() const {
  return has_small_cache_domains() && !distance.is_far() && fits_box(channel_->layout_.largest_body());
}

bool Link::has_read(uint32_t earlier) {
  channel_->drain_acks();
  const size_t unread = channel_->pool_.held_by(member_) + (outgoing_.is_open() ? outgoing_.unread() : 0);
  return unread <= mark() - earlier;
}

// The receiver learns of the claim from the fragment being sent, which precedes all that the box carries.
void Link::claim_box() {
  const Layout& layout = channel_->layout_;
  if (layout.boxes < layout.members - 1 && listed_out_ < kMessagesBeforeClaim) return;
  has_tried_claim_ = true;
  const uint32_t index = mailbox_->boxes_claimed.fetch_add(1, std::memory_order_relaxed);
  if (index >= layout.boxes) return;
  claimed_box_ = static_cast<uint8_t>(index + 1);
  outgoing_ = BoxWriter<>(channel_->box(member_, index));
  tray_bytes_ = layout.tray_bytes;
  std::byte* box_end = channel_->at(layout.box_at(member_, index) + layout.box_bytes);
  for (size_t tray = 1; tray <= layout.box_trays; ++tray) trays_.push_back(box_end - tray * tray_bytes_);
}

std::byte* Link::take_tray(size_t head_bytes, size_t body_bytes) {
  measure_distance(body_bytes);
  if (!outgoing_.reserve(head_bytes, sizeof(TrayNote), listed_stamp())) return nullptr;
  std::byte* tray = trays_.back();
  trays_.pop_back();
  return tray;
}

void Link::send_tray(std::span<std::byte> tray, Label label, std::span<const std::byte> head) {
  const size_t offset = static_cast<size_t>(tray.data() - channel_->at(0));
  try_send_boxed(label.with(Carriage::on_tray), head, sizeof(TrayNote), [&](std::byte* to, Stores) {
    const TrayNote note{offset, tray.size()};
    std::memcpy(to, &note, sizeof(note));
  });
}

std::span<std::byte> Link::tray_named_in(const std::byte* body) const {
  TrayNote note{};
  std::memcpy(&note, body, sizeof(note));
  return {channel_->at(note.offset), note.bytes};
}

}  // namespace sm_ll
