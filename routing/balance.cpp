#include "routing/balance.hpp"

#include <algorithm>
#include <limits>

#include "routing/home_ports.hpp"
#include "routing/layout.hpp"
#include "routing/traffic.hpp"

namespace sm_ll::routing {
namespace {

struct Destination {
  const Host* host;
  Lid lid;
  std::uint32_t number;
  bool unfinished = false;  // Some entries are still empty.
};

// Hosts of one kind at one LID offset. Each such set is balanced on its own, so that a job which uses
// only base LIDs, or only compute hosts, still finds even loads.
std::vector<Destination> destinations(std::span<const Host* const> order, bool compute, Lid offset) {
  std::vector<Destination> found;
  for (std::uint32_t number = 0; number < order.size(); ++number) {
    const Host* host = order[number];
    if (host->compute != compute || offset >= host->address.lid_count()) continue;
    found.push_back({host, host->address.lid + offset, number + offset});
  }
  return found;
}

class Balancer {
 public:
  Balancer(const Fabric& fabric, const Ranks& ranks, const Choices& choices, Tables& tables)
      : fabric_(fabric),
        choices_(choices),
        tables_(tables),
        home_(fabric, ranks),
        tracer_(fabric),
        loads_(fabric.link_count()),
        detours_(fabric.link_count()) {}

  void take_home_ports(std::span<Destination> all) {
    SwitchId target = kNoSwitch;
    std::vector<SwitchId> choosers;
    for (Destination& to : all) {
      const auto ways = choices_.towards(to.host->leaf);
      if (target != to.host->leaf) {
        target = to.host->leaf;
        choosers.clear();
        for (SwitchId at = 0; at < fabric_.switch_count(); ++at) {
          if (ways.has_several(at)) choosers.push_back(at);
        }
      }
      const Column column = tables_[to.lid];
      std::ranges::copy(tables_[fabric_.switches()[target].address.lid], column.begin());
      column[target] = to.host->socket.port;

      home_.select_host(to.number);
      bool unfinished = false;
      for (const SwitchId at : choosers) {
        const PortNumber port = home_.port(at);
        const bool usable = ways.allows(fabric_.link(at, port));
        column[at] = usable ? port : kNoPort;
        unfinished |= !usable;
      }
      to.unfinished = unfinished;

      // The way down is the host's own way up, reversed.
      for (SwitchId at = target; home_.port(at) != 0;) {
        const LinkId down = fabric_.reverse(fabric_.link(at, home_.port(at)));
        at = fabric_.origin(down);
        if (ways.allows(down)) column[at] = fabric_.port(down);
      }
    }
  }

  // Counts the settled part of every path first, so that the detours fill what is left.
  void place_detours(std::span<const Destination> all, std::span<const Flow> sources) {
    std::vector<const Destination*> blocked;
    for (const Destination& to : all) {
      if (!tracer_.add_loads(tables_[to.lid], to.host->leaf, sources, loads_).empty()) blocked.push_back(&to);
    }
    for (const Destination* to : blocked) {
      const Column column = tables_[to->lid];
      const SwitchId target = to->host->leaf;
      const auto& stuck = tracer_.trace(column, target, sources, [](LinkId, std::uint32_t) {});
      // Those that came furthest are the widest, so they choose first.
      for (auto flow = stuck.rbegin(); flow != stuck.rend(); ++flow) {
        for (SwitchId at = flow->at; at != target;) {
          const LinkId link = settle(column, at, target);
          loads_[link] += flow->paths;
          at = fabric_.peer(link);
        }
      }
    }
  }

  // What is still empty lies on no path between hosts. It is spread anyway, for the day it does.
  void fill_unused(std::span<const Destination> all) {
    for (const Destination& to : all) {
      if (!to.unfinished) continue;
      const Column column = tables_[to.lid];
      const auto ways = choices_.towards(to.host->leaf);
      for (SwitchId at = 0; at < column.size(); ++at) {
        if (column[at] != kNoPort) continue;
        const auto neighbours = fabric_.neighbours(at);
        std::size_t i = (to.number + at) % neighbours.size();
        while (!ways.allows(neighbours[i].link)) i = i + 1 == neighbours.size() ? 0 : i + 1;
        column[at] = neighbours[i].port;
      }
    }
  }

 private:
  // How many detours to the latest target leave through a link.
  struct Detours {
    SwitchId target = kNoSwitch;
    std::uint32_t count = 0;
  };

  LinkId settle(Column column, SwitchId at, SwitchId target) {
    if (column[at] == kNoPort) column[at] = best_detour(column, at, target);
    return fabric_.link(at, column[at]);
  }

  // A shift sends to all hosts of a leaf at once, so their detours keep apart. Load decides the rest.
  PortNumber best_detour(Column column, SwitchId at, SwitchId target) {
    const auto ways = choices_.towards(target);
    const Neighbour* best = nullptr;
    std::pair least(std::numeric_limits<std::uint32_t>::max(), 0.0);
    for (const Neighbour& way : fabric_.neighbours(at)) {
      if (!ways.allows(way.link)) continue;
      const Detours& taken = detours_[way.link];
      std::pair cost(taken.target == target ? taken.count : 0, strain(way.link));
      for (SwitchId next = way.peer; next != target && cost < least;) {
        const LinkId link = settle(column, next, target);
        cost.second += strain(link);
        next = fabric_.peer(link);
      }
      if (cost < least) {
        least = cost;
        best = &way;
      }
    }
    detours_[best->link] = {target, least.first + 1};
    return best->port;
  }

  // Steep, so that a path's busiest link counts most and the others still break ties.
  double strain(LinkId link) const {
    double power = loads_[link];
    for (int i = 0; i < 3; ++i) power *= power;
    return power;
  }

  const Fabric& fabric_;
  const Choices& choices_;
  Tables& tables_;
  HomePorts home_;
  Tracer tracer_;
  Loads loads_;
  std::vector<Detours> detours_;
};

}  // namespace

Tables balanced_tables(const Fabric& fabric, const Ranks& ranks, const Choices& choices) {
  Tables tables(fabric);
  choices.route_switches(fabric, tables);
  Balancer balancer(fabric, ranks, choices, tables);
  const auto order = hosts_in_tree_order(fabric, ranks);
  const auto from_compute = flows_from(fabric, [](const Host& host) { return host.compute; });
  const auto from_others = flows_from(fabric, [](const Host& host) { return !host.compute; });

  std::vector<std::vector<Destination>> sets;
  for (const bool compute : {true, false}) {
    for (Lid offset = 0;; ++offset) {
      auto set = destinations(order, compute, offset);
      if (set.empty()) break;
      balancer.take_home_ports(set);
      balancer.place_detours(set, from_compute);
      sets.push_back(std::move(set));
    }
  }
  for (const auto& set : sets) {
    balancer.place_detours(set, from_others);
    balancer.fill_unused(set);
  }
  return tables;
}

}  // namespace sm_ll::routing
