#include "routing/turn_order.hpp"

#include <algorithm>
#include <queue>

namespace sm_ll::routing {
namespace {

constexpr std::uint32_t kUnplaced = ~0U;

// Damage plays no part in the choice: another anchor would move most routes between switches.
SwitchId choose_anchor(const Ranks& ranks) {
  return static_cast<SwitchId>(std::ranges::min_element(ranks) - ranks.begin());
}

}  // namespace

// A switch forbids the turns between its earlier neighbours. Those are only down-to-up turns as long as
// it has either no earlier child, or one earlier child and no earlier parent. Hence two steps in turn:
// place the highest switch that borders on the placed ones, then all that lies above it.
TurnOrder::TurnOrder(const Fabric& fabric, const Ranks& ranks)
    : anchor_(choose_anchor(ranks)),
      position_(fabric.switch_count(), kUnplaced),
      towards_anchor_(fabric.switch_count()) {
  const auto lower = [&](SwitchId a, SwitchId b) { return std::pair(ranks[a], b) < std::pair(ranks[b], a); };
  std::priority_queue<SwitchId, std::vector<SwitchId>, decltype(lower)> border(lower);
  std::vector<bool> seen(fabric.switch_count());
  std::vector<SwitchId> order;
  const auto place = [&](SwitchId at) {
    if (position_[at] != kUnplaced) return;
    position_[at] = static_cast<std::uint32_t>(order.size());
    order.push_back(at);
  };

  border.push(anchor_);
  for (std::size_t next = 0; !border.empty();) {
    place(border.top());
    border.pop();
    for (; next < order.size(); ++next) {
      const SwitchId at = order[next];
      for (const Neighbour& way : fabric.neighbours(at)) {
        if (ranks[way.peer] > ranks[at]) place(way.peer);
        if (seen[way.peer]) continue;
        seen[way.peer] = true;
        towards_anchor_[way.peer] = fabric.reverse(way.link);
        border.push(way.peer);
      }
    }
  }
}

}  // namespace sm_ll::routing
