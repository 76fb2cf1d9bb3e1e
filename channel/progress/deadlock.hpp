// Proves from the node's shared state that a rank will wait for ever.
//
// Before a long nap a rank writes down whom it waits for, beside the value of its armed doorbell. Anything
// sent to it changes the doorbell, so the note holds exactly as long as the two agree.
#pragma once

#include <vector>

#include "channel/node.hpp"

namespace sm_ll {

// Whose action can end a wait: one rank, or one of the two values below.
enum class Awaited : uint32_t {
  any_local_rank = UINT32_MAX - 1,
  unknown = UINT32_MAX,  // Perhaps someone outside the segment. Such a wait proves nothing.
};

void note_blocked(Mailbox& own, uint32_t armed_bell, Awaited awaited);
void note_unblocked(Mailbox& own);
// 0 unless the rank is blocked now.
uint64_t blocked_note(const Mailbox& mailbox);
inline bool is_noted_blocked(const Mailbox& mailbox) { return blocked_note(mailbox) != 0; }

// Marks the ranks that this one waits for, directly or not, if they and it are all blocked. Else empty.
std::vector<bool> find_deadlock(Node& node);

}  // namespace sm_ll
