// opal_progress does not say whether it moved anything, but a waiting rank must not nap mid-transfer.
#pragma once

#include <atomic>

namespace sm_ll::mca {

// A transport other than the node channel sets this when its progress function did some work.
// Relaxed on both sides: it is a hint.
extern std::atomic<bool> other_transport_was_active;

inline void note_activity() { other_transport_was_active.store(true, std::memory_order_relaxed); }

}  // namespace sm_ll::mca
