// Blocks that go straight from their rank to their reader. Each writer chooses the way by itself: in a flat
// team it puts all its blocks into one frame if they fit, and else it sends each in a message.
#pragma once

#include "coll_sm/operation.hpp"

namespace sm_ll::coll {

enum class Pattern { gather, scatter, allgather, alltoall };

Task exchange_directly(Operation& op, const Call& call, Pattern pattern);

}  // namespace sm_ll::coll
