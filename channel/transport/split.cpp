#include "channel/transport/split.hpp"

namespace sm_ll {
namespace {

struct SplitStart {
  uint16_t label;
  uint16_t head_bytes;
  uint16_t body_bytes;
  Priority priority;
  uint8_t unused;
};

}  // namespace

bool Splitter::try_send(Endpoint& to, Label label, std::span<const std::byte> head,
                        std::span<const std::byte> body, Priority priority) {
  const auto send = [&](Label its_label, std::span<const std::byte> its_head,
                        std::span<const std::byte> bytes) {
    const auto fill = [&](std::byte* place, Stores stores) {
      copy_bytes(place, bytes.data(), bytes.size(), stores);
    };
    return to.sender->try_send(to, its_label, its_head, bytes.size(), fill, priority);
  };
  if (!has_begun_) {
    if (send(label, head, body)) return true;
    const SplitStart start{label.bits(), static_cast<uint16_t>(head.size()),
                           static_cast<uint16_t>(body.size()), priority, 0};
    if (!holds_no_body(to) || head.size() + body.size() <= Fragment::kDataBytes ||
        !send({Kind::transport, TransportTag::split_start}, head_bytes(start), {})) {
      return false;
    }
    has_begun_ = true;
    sent_ = 0;
  }
  while (sent_ < head.size() + body.size()) {
    const auto left = sent_ < head.size() ? head.subspan(sent_) : body.subspan(sent_ - head.size());
    const size_t in_lines = to.sender->plan().max_bytes_for_lines;
    const size_t most =
        to.sender->has_room(to, 1, in_lines, false) ? in_lines : Fragment::kDataBytes - sizeof(priority);
    const auto piece = left.first(std::min(left.size(), most));
    if (!send({Kind::transport, TransportTag::split_piece}, head_bytes(priority), piece)) return false;
    sent_ += piece.size();
  }
  has_begun_ = false;
  return true;
}

void reassemble(Endpoint& from, const Message& part, const std::function<void(const Message&)>& deliver) {
  // A control message may overtake another in the middle.
  const bool is_start = TransportTag{part.label.tag()} == TransportTag::split_start;
  const Priority priority = is_start ? part.head_as<SplitStart>().priority : part.head_as<Priority>();
  std::vector<std::byte>& bytes = from.split_messages.at(static_cast<size_t>(priority));
  const auto added = is_start ? std::span(part.head, sizeof(SplitStart)) : part.body;
  bytes.insert(bytes.end(), added.begin(), added.end());

  SplitStart start{};
  std::memcpy(&start, bytes.data(), sizeof(start));
  if (bytes.size() < sizeof(start) + start.head_bytes + start.body_bytes) return;
  const std::vector<std::byte> whole = std::exchange(bytes, {});
  const std::byte* head = whole.data() + sizeof(start);
  deliver({Label(start.label), head, {head + start.head_bytes, start.body_bytes}});
}

}  // namespace sm_ll
