#include "routing/layout.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>

namespace sm_ll::routing {
namespace {

// No fat tree is deeper.
constexpr std::size_t kPodLevels = 8;

// Disjoint sets of switches, each named after its first member.
class Groups {
 public:
  explicit Groups(SwitchId count) : leader_(count) { std::iota(leader_.begin(), leader_.end(), 0); }

  SwitchId find(SwitchId member) {
    while (leader_[member] != member) member = leader_[member] = leader_[leader_[member]];
    return member;
  }

  void join_level(const Fabric& fabric, const Ranks& ranks, std::span<const SwitchId> level) {
    for (const SwitchId at : level) {
      for (const Neighbour& way : fabric.neighbours(at)) {
        if (ranks[way.peer] <= ranks[at]) continue;
        const SwitchId one = find(at);
        const SwitchId other = find(way.peer);
        leader_[std::max(one, other)] = std::min(one, other);
      }
    }
  }

 private:
  std::vector<SwitchId> leader_;
};

}  // namespace

std::vector<std::vector<SwitchId>> switches_by_rank(const Ranks& ranks) {
  std::vector<std::vector<SwitchId>> levels(std::ranges::max(ranks) + 1);
  for (SwitchId at = 0; at < ranks.size(); ++at) levels[ranks[at]].push_back(at);
  return levels;
}

std::vector<const Host*> hosts_in_tree_order(const Fabric& fabric, const Ranks& ranks) {
  // The pods that each switch is in, largest first.
  std::vector<std::array<SwitchId, kPodLevels>> pods(fabric.switch_count());
  Groups groups(fabric.switch_count());
  const auto levels = switches_by_rank(ranks);
  for (std::size_t rank = 0; rank < std::min(levels.size(), kPodLevels); ++rank) {
    groups.join_level(fabric, ranks, levels[rank]);
    for (SwitchId at = 0; at < fabric.switch_count(); ++at) pods[at][kPodLevels - 1 - rank] = groups.find(at);
  }

  std::vector<const Host*> order;
  for (const Host& host : fabric.hosts()) order.push_back(&host);
  std::ranges::sort(order, {}, [&](const Host* host) {
    return std::tuple(!host->compute, ranks[host->leaf], pods[host->leaf], host->leaf, host->socket.port);
  });
  return order;
}

std::vector<SwitchId> find_planes(const Fabric& fabric, const Ranks& ranks) {
  std::vector<SwitchId> planes(fabric.switch_count());
  std::vector<SwitchId> first_on_level(fabric.switch_count());
  Groups groups(fabric.switch_count());
  for (auto levels = switches_by_rank(ranks); !levels.empty(); levels.pop_back()) {
    const auto& level = levels.back();
    groups.join_level(fabric, ranks, level);
    for (auto at = level.rbegin(); at != level.rend(); ++at) first_on_level[groups.find(*at)] = *at;
    for (const SwitchId at : level) planes[at] = first_on_level[groups.find(at)];
  }
  return planes;
}

}  // namespace sm_ll::routing
