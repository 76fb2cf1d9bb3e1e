#include "channel/progress/node_status.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

namespace sm_ll {
namespace {

// Raise it when StatusPage or Answer changes.
constexpr uint64_t kStatusVersion = 1;
constexpr uint64_t kStatusFormat = uint64_t{0x736d'6c6c} << 32 | offsetof(Mailbox, bell) << 20 |
                                   offsetof(Mailbox, blocked) << 8 | kStatusVersion;

using AnswerWords = std::array<uint64_t, sizeof(StatusPage::words) / sizeof(uint64_t)>;

}  // namespace

void Answer::set_text(std::string lines) {
  constexpr std::string_view kMore = "\n...";
  if (lines.size() >= text.size()) {
    const size_t room = text.size() - kMore.size() - 1;
    lines.resize(std::min(lines.rfind('\n', room), room));
    lines += kMore;
  }
  text = {};
  std::ranges::copy(lines, text.begin());
}

NodeStatus::NodeStatus(Node& node, uint32_t job_rank)
    : NodeStatus(reinterpret_cast<std::byte*>(&node.endpoints().front().mailbox()), node.plan().share_bytes,
                 node.plan().inputs.ranks) {
  StatusPage& own = page(node.local_rank());
  own.job_rank.store(job_rank, std::memory_order_relaxed);
  own.pid.store(node.record().pid, std::memory_order_relaxed);
  if (node.local_rank() != 0) return;
  own.directory.share_bytes = share_bytes_;
  own.directory.ranks = ranks_;
  own.directory.format.store(kStatusFormat, std::memory_order_release);  // Pairs with attach.
}

std::optional<NodeStatus> NodeStatus::attach(std::span<std::byte> segment) {
  if (segment.size() < sizeof(Mailbox)) return std::nullopt;
  const auto& directory = reinterpret_cast<const Mailbox*>(segment.data())->status.directory;
  const uint64_t format = directory.format.load(std::memory_order_acquire);  // Pairs with the constructor.
  if (format == 0) return std::nullopt;
  const NodeStatus status(segment.data(), directory.share_bytes, directory.ranks);
  if (format != kStatusFormat || status.ranks_ == 0 || status.share_bytes_ < sizeof(Mailbox) ||
      status.share_bytes_ % alignof(Mailbox) != 0 || status.share_bytes_ > segment.size() / status.ranks_) {
    throw std::runtime_error("the job runs another release of sm_ll; use the sm_ll-info of that one");
  }
  return status;
}

void NodeStatus::answer(uint32_t rank, const Answer& answer) const {
  StatusPage& own = page(rank);
  const auto words = std::bit_cast<AnswerWords>(answer);
  const uint64_t version = own.version.fetch_add(1, std::memory_order_relaxed);
  // Release: whoever sees a new word sees the odd version. All pair with read_answer.
  for (size_t at = 0; at < words.size(); ++at) own.words[at].store(words[at], std::memory_order_release);
  own.version.store(version + 2, std::memory_order_release);
}

std::optional<Answer> NodeStatus::read_answer(uint32_t rank) const {
  constexpr int kTries = 100;  // The rank may have been stopped while it wrote.
  const StatusPage& its = page(rank);
  for (int tries = 0; tries < kTries; ++tries, sched_yield()) {
    const uint64_t version = its.version.load(std::memory_order_acquire);  // These pair with answer.
    AnswerWords words;
    for (size_t at = 0; at < words.size(); ++at) words[at] = its.words[at].load(std::memory_order_acquire);
    if (version % 2 == 0 && its.version.load(std::memory_order_relaxed) == version)
      return std::bit_cast<Answer>(words);
  }
  return std::nullopt;
}

std::vector<RankStatus> NodeStatus::read(uint32_t question) const {
  std::vector<RankStatus> statuses(ranks_);
  std::vector<uint64_t> notes(ranks_);
  for (uint32_t rank = 0; rank < ranks_; ++rank) {
    RankStatus& status = statuses[rank];
    status.job_rank = job_rank(rank);
    status.pid = page(rank).pid.load(std::memory_order_relaxed);
    const std::optional<Answer> answer = read_answer(rank);
    if (!answer || static_cast<int32_t>(answer->question - question) < 0) continue;
    status.has_answered = true;
    status.is_finalizing = answer->is_finalizing != 0;
    status.awaited = answer->awaited;
    status.text.assign(answer->text.begin(), std::ranges::find(answer->text, '\0'));
    notes[rank] = answer->stuck_note;
  }
  // A note that still holds, after all were read, held at the moment between the two loops.
  for (uint32_t rank = 0; rank < ranks_; ++rank)
    statuses[rank].is_stuck = notes[rank] != 0 && notes[rank] == blocked_note(mailbox(rank));
  return statuses;
}

}  // namespace sm_ll
