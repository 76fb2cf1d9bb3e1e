#include "channel/progress/deadlock.hpp"

#include <algorithm>

namespace sm_ll {
namespace {

// 0 unless the member is blocked now. Relaxed: a wrong answer costs memory or time, never data.
uint64_t valid_note(const Mailbox& mailbox) {
  const uint64_t note = mailbox.blocked.load(std::memory_order_relaxed);
  return note != 0 && mailbox.bell.is_still(static_cast<uint32_t>(note >> 32)) ? note : 0;
}

}  // namespace

void note_blocked(Mailbox& own, uint32_t armed_bell, Awaited awaited) {
  own.blocked.store(uint64_t{armed_bell} << 32 | static_cast<uint32_t>(awaited), std::memory_order_relaxed);
}

void note_unblocked(Mailbox& own) { own.blocked.store(0, std::memory_order_relaxed); }

bool is_noted_blocked(const Mailbox& mailbox) { return valid_note(mailbox) != 0; }

std::vector<bool> find_deadlock(const Channel& channel) {
  const uint32_t members = channel.layout().members;
  std::vector<bool> is_involved(members);
  std::vector<uint32_t> involved;
  const auto involve = [&](uint32_t member) {
    if (!is_involved[member]) involved.push_back(member);
    is_involved[member] = true;
  };

  std::vector<uint64_t> notes;
  for (involve(channel.self()); notes.size() < involved.size();) {
    notes.push_back(valid_note(channel.mailbox(involved[notes.size()])));
    if (notes.back() == 0) return {};
    const auto awaited = static_cast<uint32_t>(notes.back());
    if (Awaited{awaited} != Awaited::any_local_rank) {
      involve(awaited);
    } else if (involved.size() < members) {
      for (uint32_t member = 0; member < members; ++member) involve(member);
    }
  }
  // If no note has changed since we read it, there was a moment when all of them held.
  const auto note_of = [&](uint32_t member) { return valid_note(channel.mailbox(member)); };
  return std::ranges::equal(involved, notes, {}, note_of) ? is_involved : std::vector<bool>{};
}

}  // namespace sm_ll
