#include "channel/progress/deadlock.hpp"

#include <algorithm>

namespace sm_ll {

// Relaxed: a wrong answer costs memory or time, never data.
uint64_t blocked_note(const Mailbox& mailbox) {
  const uint64_t note = mailbox.blocked.load(std::memory_order_relaxed);
  return note != 0 && mailbox.bell.is_still(static_cast<uint32_t>(note >> 32)) ? note : 0;
}

void note_blocked(Mailbox& own, uint32_t armed_bell, Awaited awaited) {
  own.blocked.store(uint64_t{armed_bell} << 32 | static_cast<uint32_t>(awaited), std::memory_order_relaxed);
}

void note_unblocked(Mailbox& own) { own.blocked.store(0, std::memory_order_relaxed); }

std::vector<bool> find_deadlock(Node& node) {
  const uint32_t ranks = node.plan().inputs.ranks;
  std::vector<bool> is_involved(ranks);
  std::vector<uint32_t> involved;
  const auto involve = [&](uint32_t rank) {
    if (!is_involved[rank]) involved.push_back(rank);
    is_involved[rank] = true;
  };

  std::vector<uint64_t> notes;
  for (involve(node.local_rank()); notes.size() < involved.size();) {
    notes.push_back(blocked_note(node.endpoints()[involved[notes.size()]].mailbox()));
    if (notes.back() == 0) return {};
    const auto awaited = static_cast<uint32_t>(notes.back());
    if (Awaited{awaited} != Awaited::any_local_rank) {
      involve(awaited);
    } else if (involved.size() < ranks) {
      for (uint32_t rank = 0; rank < ranks; ++rank) involve(rank);
    }
  }
  // If no note has changed since we read it, there was a moment when all of them held.
  const auto note_of = [&](uint32_t rank) { return blocked_note(node.endpoints()[rank].mailbox()); };
  return std::ranges::equal(involved, notes, {}, note_of) ? is_involved : std::vector<bool>{};
}

}  // namespace sm_ll
