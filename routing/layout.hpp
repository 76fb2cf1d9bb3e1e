#pragma once

#include <vector>

#include "routing/ranking.hpp"

namespace sm_ll::routing {

// The hosts as they stand in the tree: pod by pod, leaf by leaf, port by port. Compute hosts come first.
// A job whose ranks follow this order gets the shift-optimal routes.
std::vector<const Host*> hosts_in_tree_order(const Fabric& fabric, const Ranks& ranks);

// For each switch, the first of the switches on its level that it is joined to through higher ones alone.
// In a three-level tree, all leaves share a plane, and so do the middle switches under the same roots.
std::vector<SwitchId> find_planes(const Fabric& fabric, const Ranks& ranks);

std::vector<std::vector<SwitchId>> switches_by_rank(const Ranks& ranks);

}  // namespace sm_ll::routing
