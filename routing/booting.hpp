#pragma once

#include "routing/fabric.hpp"

namespace sm_ll::routing {

// Takes out the nodes that have no LID yet, and all that only such a switch joins to the largest remaining
// part of the fabric. Says so in the inventory's warnings. Throws if no switch has a LID.
void leave_out_booting_nodes(Inventory& inventory);

}  // namespace sm_ll::routing
