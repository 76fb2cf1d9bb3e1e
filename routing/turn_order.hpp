#pragma once

#include <vector>

#include "routing/ranking.hpp"

namespace sm_ll::routing {

// The rule that keeps routes free of credit loops. The switches stand in one order. A route first
// moves to earlier switches, then to later ones, and never turns back.
//
// Ordering by rank would leave no route from one root to another. This order starts at one leaf, the
// anchor, and climbs from there. Leaf-to-leaf routes that go up and then down the tree obey it, and so
// do routes that turn from down to up at the anchor, which join all remaining pairs.
class TurnOrder {
 public:
  TurnOrder(const Fabric& fabric, const Ranks& ranks);

  bool earlier(SwitchId one, SwitchId other) const { return position_[one] < position_[other]; }
  SwitchId anchor() const { return anchor_; }

  // The link to the earliest neighbour, for every switch but the anchor. These links form a spanning
  // tree in which every path obeys the rule.
  LinkId towards_anchor(SwitchId at) const { return towards_anchor_[at]; }

 private:
  SwitchId anchor_;
  std::vector<std::uint32_t> position_;
  std::vector<LinkId> towards_anchor_;
};

}  // namespace sm_ll::routing
