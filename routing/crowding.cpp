#include "routing/crowding.hpp"

#include <algorithm>

#include "routing/layout.hpp"

namespace sm_ll::routing {

// With more leaves than this, far-apart shifts share a count, to bound the memory.
constexpr std::uint32_t kMaxDistances = 1'024;

Crowding::Crowding(const Fabric& fabric, const Ranks& ranks, const Numbering& order)
    : link_count_(fabric.link_count()), under_(fabric.switch_count()) {
  for (const auto& [host, number] : order) {
    Leaves& own = under_[host->leaf];
    if (!host->compute || own.first <= own.last) continue;
    own = {leaf_count_, leaf_count_};
    ++leaf_count_;
  }
  distances_ = std::min(leaf_count_, kMaxDistances);
  for (const auto& level : switches_by_rank(ranks)) {
    for (const SwitchId at : level) {
      for (const Neighbour& way : fabric.neighbours(at)) {
        if (ranks[way.peer] <= ranks[at]) continue;
        Leaves& above = under_[way.peer];
        above = {std::min(above.first, under_[at].first), std::max(above.last, under_[at].last)};
      }
    }
  }
}

Crowding::Shifts Crowding::between(SwitchId from, SwitchId target) const {
  const Leaves sources = under_[from];
  const Leaves to = under_[target];
  if (sources.first > sources.last || to.first != to.last) return {0, 0};
  // A shift that is no whole number of leaves sends each leaf's traffic to two, hence one more.
  const std::uint32_t nearest = (to.first + leaf_count_ - sources.last - 1) % leaf_count_;
  return {nearest % distances_, std::min(sources.last - sources.first + 2, distances_)};
}

void Crowding::add(LinkId link, Shifts shifts) {
  if (counts_.empty()) counts_.resize(std::size_t{distances_} * link_count_ / kCellsPerByte + 1);
  for_each_cell(link, shifts, [&](std::size_t cell) {
    if (count(cell) == kCellMax) return;
    counts_[cell / kCellsPerByte] += static_cast<std::uint8_t>(1U << (cell % kCellsPerByte * kCellBits));
  });
}

}  // namespace sm_ll::routing
