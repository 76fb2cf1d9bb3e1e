#include "channel/progress/wait_graph.hpp"

#include <algorithm>

namespace sm_ll {

WaitGraph::WaitGraph(std::vector<RankStatus> ranks) : ranks_(std::move(ranks)) {
  find_doomed();
  find_cycles();
}

std::optional<uint32_t> WaitGraph::awaited_by(uint32_t rank) const {
  const auto awaited = static_cast<uint32_t>(ranks_[rank].awaited);
  return awaited < ranks_.size() ? std::optional(awaited) : std::nullopt;
}

// Starts with all that are stuck, and lets go of each that waits for one who is not.
void WaitGraph::find_doomed() {
  for (const RankStatus& rank : ranks_) is_doomed_.push_back(rank.is_stuck);
  for (bool has_changed = true; std::exchange(has_changed, false);) {
    const bool are_all_doomed = std::count(is_doomed_.begin(), is_doomed_.end(), false) == 0;
    for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
      if (!is_deadlocked(rank)) continue;
      const std::optional<uint32_t> awaited = awaited_by(rank);
      if (awaited ? is_doomed_[*awaited] : ranks_[rank].awaited == Awaited::any_local_rank && are_all_doomed)
        continue;
      is_doomed_[rank] = false;
      has_changed = true;
    }
  }
}

void WaitGraph::find_cycles() {
  std::vector<bool> is_seen(ranks_.size());
  for (uint32_t first = 0; first < ranks_.size(); ++first) {
    std::vector<uint32_t> path;
    std::optional<uint32_t> rank = first;
    for (; rank && !is_seen[*rank]; rank = awaited_by(*rank)) {
      is_seen[*rank] = true;
      path.push_back(*rank);
    }
    if (const auto start = std::find(path.begin(), path.end(), rank); start != path.end())
      cycles_.emplace_back(start, path.end());
  }
}

std::string WaitGraph::describe(uint32_t rank) const {
  const RankStatus& status = ranks_[rank];
  if (status.pid == 0) return "local rank " + std::to_string(rank) + " has not started yet\n";
  std::string text = "rank " + std::to_string(status.job_rank) + " (pid " + std::to_string(status.pid) + ") ";
  if (!status.has_answered) return text + "does not answer: it computes, sleeps or is stopped\n";
  for (const char letter : status.text) {
    // The names of communicators are the program's, and root may be reading them.
    const bool is_printable = letter >= ' ' && letter <= '~';
    text += letter == '\n' ? "\n    " : std::string(1, is_printable ? letter : '?');
  }
  return text + "\n";
}

std::string WaitGraph::describe(const std::vector<uint32_t>& cycle) const {
  std::string text = "cycle: rank ";
  for (const uint32_t rank : cycle) text += std::to_string(ranks_[rank].job_rank) + " -> ";
  return text + std::to_string(ranks_[cycle.front()].job_rank) + "\n";
}

// Such as "ranks 0-2, 5". Empty if there are none.
std::string WaitGraph::name_deadlocked() const {
  std::vector<uint32_t> all;
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
    if (is_deadlocked(rank)) all.push_back(ranks_[rank].job_rank);
  }
  std::string text;
  for (size_t first = 0, last = 0; first < all.size(); first = ++last) {
    while (last + 1 < all.size() && all[last + 1] == all[last] + 1) ++last;
    text += (first != 0 ? ", " : all.size() == 1 ? "rank " : "ranks ") + std::to_string(all[first]);
    if (last != first) text += "-" + std::to_string(all[last]);
  }
  return text;
}

std::string WaitGraph::describe_all() const {
  std::string text;
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) text += describe(rank);
  for (const std::vector<uint32_t>& cycle : cycles_) text += describe(cycle);
  if (const std::string names = name_deadlocked(); !names.empty())
    return text + "deadlock: " + names + " can never go on.\n";
  return text + (cycles_.empty() ? "No cycle on this node.\n"
                                 : "No deadlock is proved: a thread or work under way may still end it.\n");
}

std::string WaitGraph::describe_deadlock() const {
  constexpr size_t kMaxRanks = 8;
  std::vector<uint32_t> shown;
  const auto show = [&](uint32_t rank) {
    if (shown.size() < kMaxRanks && !std::ranges::contains(shown, rank)) shown.push_back(rank);
  };
  std::string cycles;
  for (const std::vector<uint32_t>& cycle : cycles_) {
    if (!is_deadlocked(cycle.front()) || shown.size() == kMaxRanks) continue;
    std::ranges::for_each(cycle, show);
    cycles += describe(cycle);
  }
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
    if (!is_deadlocked(rank)) continue;
    show(rank);
    if (const std::optional<uint32_t> awaited = awaited_by(rank)) show(*awaited);
  }
  for (uint32_t rank = 0; rank < ranks_.size(); ++rank) {
    if (is_doomed_[rank]) show(rank);
  }
  std::string text = "deadlock: " + name_deadlocked() + " can never go on.\n";
  for (const uint32_t rank : shown) text += describe(rank);
  return text + cycles;
}

}  // namespace sm_ll
