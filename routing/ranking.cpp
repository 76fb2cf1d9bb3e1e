#include "routing/ranking.hpp"

#include <algorithm>

namespace sm_ll::routing {
namespace {

constexpr std::uint32_t kUnreached = ~0U;
// A subnet manager sees 64 hops in each direction, and the search for routes slows with the distance.
constexpr std::uint32_t kMaxHops = 128;
constexpr std::size_t kLandmarks = 32;

std::vector<std::uint32_t> distances_from(const Fabric& fabric, std::vector<SwitchId> queue) {
  std::vector<std::uint32_t> distance(fabric.switch_count(), kUnreached);
  for (const SwitchId start : queue) distance[start] = 0;
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const SwitchId at = queue[next];
    for (const Neighbour& way : fabric.neighbours(at)) {
      if (distance[way.peer] != kUnreached) continue;
      distance[way.peer] = distance[at] + 1;
      queue.push_back(way.peer);
    }
  }
  return distance;
}

template <class Predicate>
std::vector<SwitchId> switches_where(const Fabric& fabric, Predicate wanted) {
  std::vector<SwitchId> found;
  for (SwitchId at = 0; at < fabric.switch_count(); ++at) {
    if (wanted(at)) found.push_back(at);
  }
  return found;
}

void require_connected(const Fabric& fabric) {
  const auto distance = distances_from(fabric, {0});
  const auto farthest = std::ranges::max_element(distance);
  if (*farthest <= kMaxHops) return;
  const Switch& node = fabric.switches()[static_cast<std::size_t>(farthest - distance.begin())];
  fail(node.line, "no path of at most {} cables leads from switch {} to switch {}", kMaxHops,
       describe(fabric.switches().front()), describe(node));
}

// Hosts alone do not make a leaf: a spine may carry a storage server, and a leaf's rack may be off.
// Well-filled switches are leaves. Any other is one if all its cables lead closer to those.
std::vector<SwitchId> find_leaves(const Fabric& fabric) {
  std::vector<unsigned> hosts(fabric.switch_count());
  for (const Host& host : fabric.hosts()) hosts[host.leaf] += host.compute ? 1U : 0U;
  const unsigned most = std::ranges::max(hosts);
  if (most == 0) return {0};
  const auto well_filled = [&](SwitchId at) { return 2 * hosts[at] > most; };

  const auto filled = switches_where(fabric, well_filled);
  const std::size_t landmarks = std::min(filled.size(), kLandmarks);
  std::vector<std::uint32_t> remoteness(fabric.switch_count());
  for (std::size_t i = 0; i < landmarks; ++i) {
    const auto distance = distances_from(fabric, {filled[i * filled.size() / landmarks]});
    std::ranges::transform(remoteness, distance, remoteness.begin(), std::plus{});
  }
  return switches_where(fabric, [&](SwitchId at) {
    const auto leads_closer = [&](const Neighbour& way) { return remoteness[way.peer] < remoteness[at]; };
    return well_filled(at) || std::ranges::all_of(fabric.neighbours(at), leads_closer);
  });
}

}  // namespace

Ranks rank_switches(const Fabric& fabric) {
  require_connected(fabric);
  auto roots = switches_where(fabric, [&](SwitchId at) { return fabric.switches()[at].root; });
  if (roots.empty()) return distances_from(fabric, find_leaves(fabric));

  Ranks ranks = distances_from(fabric, std::move(roots));
  const std::uint32_t depth = std::ranges::max(ranks);
  for (std::uint32_t& rank : ranks) rank = depth - rank;
  return ranks;
}

}  // namespace sm_ll::routing
