#pragma once

#include <vector>

#include "routing/tables.hpp"

namespace sm_ll::routing {

// By link, the number of host-to-host paths that cross it.
using Loads = std::vector<std::uint32_t>;

// Paths that start at, or have come as far as, one switch.
struct Flow {
  SwitchId at;
  std::uint32_t paths;
};

// One flow for each switch that has hosts of the wanted kind.
template <class Predicate>
std::vector<Flow> flows_from(const Fabric& fabric, Predicate wanted) {
  std::vector<Flow> flows;
  for (const Host& host : fabric.hosts()) {
    if (!wanted(host)) continue;
    if (flows.empty() || flows.back().at != host.leaf) flows.push_back({host.leaf, 0});
    ++flows.back().paths;
  }
  return flows;
}

inline std::vector<Flow> flows_from_all_hosts(const Fabric& fabric) {
  return flows_from(fabric, [](const Host&) { return true; });
}

// Visits the links of one path, which must arrive.
template <class Visit>
void walk(const Fabric& fabric, ConstColumn column, SwitchId from, SwitchId target, Visit visit) {
  while (from != target) {
    const LinkId link = fabric.link(from, column[from]);
    visit(link);
    from = fabric.peer(link);
  }
}

// Moves all flows to one target a hop at a time and merges those that meet. In a tree most meet after
// one hop, so this costs far less than walking each path.
class Tracer {
 public:
  explicit Tracer(const Fabric& fabric) : fabric_(fabric), waiting_(fabric.switch_count()) {}

  // Calls cross(link, paths). Returns the flows that met an empty entry.
  // The column must hold no loop.
  template <class Cross>
  const std::vector<Flow>& trace(ConstColumn column, SwitchId target, std::span<const Flow> flows,
                                 Cross cross) {
    stuck_.clear();
    while (!flows.empty()) {
      reached_.clear();
      for (const Flow flow : flows) {
        if (flow.at == target) continue;
        if (column[flow.at] == kNoPort) {
          stuck_.push_back(flow);
          continue;
        }
        const LinkId link = fabric_.link(flow.at, column[flow.at]);
        const SwitchId next = fabric_.peer(link);
        cross(link, flow.paths);
        if (waiting_[next] == 0) reached_.push_back(next);
        waiting_[next] += flow.paths;
      }
      merged_.clear();
      for (const SwitchId at : reached_) merged_.push_back({at, std::exchange(waiting_[at], 0)});
      flows = merged_;
    }
    return stuck_;
  }

  const std::vector<Flow>& add_loads(ConstColumn column, SwitchId target, std::span<const Flow> flows,
                                     Loads& loads) {
    return trace(column, target, flows, [&](LinkId link, std::uint32_t paths) { loads[link] += paths; });
  }

 private:
  const Fabric& fabric_;
  std::vector<std::uint32_t> waiting_;
  std::vector<SwitchId> reached_;
  std::vector<Flow> merged_;
  std::vector<Flow> stuck_;
};

// Calls visit(host, lid) for every LID of every host.
template <class Visit>
void for_each_host_lid(const Fabric& fabric, Visit visit) {
  for (const Host& host : fabric.hosts()) {
    for (Lid offset = 0; offset < host.address.lid_count(); ++offset) visit(host, host.address.lid + offset);
  }
}

// The loads when every host sends to every host LID. All paths must arrive.
inline Loads host_loads(const Fabric& fabric, const Tables& tables) {
  Loads loads(fabric.link_count());
  Tracer tracer(fabric);
  const auto sources = flows_from_all_hosts(fabric);
  for_each_host_lid(
      fabric, [&](const Host& host, Lid lid) { tracer.add_loads(tables[lid], host.leaf, sources, loads); });
  return loads;
}

}  // namespace sm_ll::routing
