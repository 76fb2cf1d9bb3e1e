// Asks the ranks of a node what they are doing, and reads their answers. It needs only the segment, so
// sm_ll-info uses it from outside the job. A rank answers from its next nap or progress call; nobody is
// woken.
#pragma once

#include <string>
#include <vector>

#include "channel/progress/deadlock.hpp"

namespace sm_ll {

struct Answer {
  // The rank's note of being blocked, if nothing but `awaited` can make it send again. Else 0.
  uint64_t stuck_note = 0;
  uint32_t question = 0;
  Awaited awaited = Awaited::unknown;
  uint64_t is_finalizing = 0;
  std::array<char, sizeof(StatusPage::words) - 24> text{};

  // Drops the lines that do not fit.
  void set_text(std::string lines);
};

struct RankStatus {
  uint32_t job_rank = 0;
  int32_t pid = 0;
  bool has_answered = false;
  bool is_stuck = false;  // All such ranks were so at one moment.
  bool is_finalizing = false;
  Awaited awaited = Awaited::unknown;
  std::string text;
};

class NodeStatus {
 public:
  // For a rank. It enters itself.
  NodeStatus(Node& node, uint32_t job_rank);
  // From outside. Empty if the segment is not a job's own; throws if another release made it.
  static std::optional<NodeStatus> attach(std::span<std::byte> segment);

  // Relaxed: these publish nothing.
  uint32_t ask() const { return page(0).question.fetch_add(1, std::memory_order_relaxed) + 1; }
  uint32_t question() const { return page(0).question.load(std::memory_order_relaxed); }
  bool has_announced() const { return page(0).has_announced.load(std::memory_order_relaxed) != 0; }
  bool claim_announcement() const {
    return page(0).has_announced.exchange(1, std::memory_order_relaxed) == 0;
  }
  uint32_t job_rank(uint32_t rank) const { return page(rank).job_rank.load(std::memory_order_relaxed); }

  // One thread of a rank at a time.
  void answer(uint32_t rank, const Answer& answer) const;
  // By local rank. An answer to an earlier question is none.
  std::vector<RankStatus> read(uint32_t question) const;

 private:
  NodeStatus(std::byte* start, size_t share_bytes, uint32_t ranks)
      : start_(start), share_bytes_(share_bytes), ranks_(ranks) {}

  Mailbox& mailbox(uint32_t rank) const { return *reinterpret_cast<Mailbox*>(start_ + rank * share_bytes_); }
  StatusPage& page(uint32_t rank) const { return mailbox(rank).status; }
  std::optional<Answer> read_answer(uint32_t rank) const;

  std::byte* start_;
  size_t share_bytes_;
  uint32_t ranks_;
};

}  // namespace sm_ll
