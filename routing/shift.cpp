#include "routing/shift.hpp"

#include <algorithm>

#include "routing/traffic.hpp"

namespace sm_ll::routing {

// Enough for every shift among 2,000 hosts.
constexpr std::size_t kMaxFlows = 4'000'000;

ShiftCongestion measure_shifts(const Fabric& fabric, const Tables& tables,
                               std::span<const Host* const> order) {
  if (order.size() < 2) return {};
  ShiftCongestion result{.shifts = std::min(order.size() - 1, kMaxFlows / order.size())};
  Loads loads;
  for (std::size_t sample = 0; sample < result.shifts; ++sample) {
    const std::size_t shift = 1 + sample * (order.size() - 1) / result.shifts;
    loads.assign(fabric.link_count(), 0);
    std::uint32_t most = 1;  // A host's own cable.
    for (std::size_t i = 0; i < order.size(); ++i) {
      const Host& to = *order[(i + shift) % order.size()];
      walk(fabric, tables[to.address.lid], order[i]->leaf, to.leaf,
           [&](LinkId link) { most = std::max(most, ++loads[link]); });
    }
    result.worst = std::max(result.worst, most);
    result.mean += most;
  }
  result.mean /= static_cast<double>(result.shifts);
  return result;
}

}  // namespace sm_ll::routing
