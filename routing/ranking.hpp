#pragma once

#include <vector>

#include "routing/fabric.hpp"

namespace sm_ll::routing {

// Each switch's level in the tree: 0 at the bottom.
using Ranks = std::vector<std::uint32_t>;

// One breadth-first pass from all roots, or from all leaves if no root is marked.
// Throws if the fabric is in pieces.
Ranks rank_switches(const Fabric& fabric);

}  // namespace sm_ll::routing
