#include "routing/balance.hpp"

#include <algorithm>
#include <limits>

#include "routing/crowding.hpp"
#include "routing/home_ports.hpp"
#include "routing/traffic.hpp"

namespace sm_ll::routing {
namespace {

struct Destination {
  const Host* host;
  Lid lid;
  std::optional<std::uint32_t> number;
  bool unfinished = false;  // Some entries are still empty.
};

// Hosts of one kind at one LID offset. Each such set is balanced on its own, so that a job which uses
// only base LIDs, or only compute hosts, still finds even loads.
std::vector<Destination> destinations(const Numbering& order, bool compute, Lid offset) {
  std::vector<Destination> found;
  for (const auto& [host, number] : order) {
    if (host->compute != compute || offset >= host->address.lid_count()) continue;
    found.push_back(
        {host, host->address.lid + offset, number ? std::optional(*number + offset) : std::nullopt});
  }
  return found;
}

class Balancer {
 public:
  Balancer(const Fabric& fabric, const Ranks& ranks, const Choices& choices, const Numbering& order,
           Tables& tables)
      : fabric_(fabric),
        ranks_(ranks),
        choices_(choices),
        tables_(tables),
        home_(fabric, ranks),
        tracer_(fabric),
        loads_(fabric.link_count()),
        crowding_(fabric, ranks, order) {}

  void take_home_ports(std::span<Destination> all) {
    SwitchId target = kNoSwitch;
    std::vector<Chooser> choosers;
    for (Destination& to : all) {
      if (target != to.host->leaf) {
        target = to.host->leaf;
        find_choosers(target, choosers);
      }
      const Column column = tables_[to.lid];
      std::ranges::copy(tables_[fabric_.switches()[target].address.lid], column.begin());
      column[target] = to.host->socket.port;

      if (!to.number) {
        for (const Chooser& chooser : choosers) column[chooser.at] = kNoPort;
        to.unfinished = true;
        continue;
      }
      home_.select_host(*to.number);
      const auto ways = choices_.towards(target);
      bool unfinished = false;
      for (const Chooser& chooser : choosers) {
        const PortNumber port = chooser.slots.port();
        const bool usable = ways.allows(chooser.first_link + port);
        column[chooser.at] = usable ? port : kNoPort;
        unfinished |= !usable;
      }

      if (const SwitchId top = take_way_down(column, target); home_.has_slots(top)) {
        // The way is cut above `top`. Parallel cables may still lead there, but one would get every path.
        unfinished = true;
        for (const Chooser& chooser : choosers) {
          if (ranks_[chooser.at] == ranks_[top]) column[chooser.at] = kNoPort;
        }
      }
      to.unfinished = unfinished;
    }
  }

  // Counts the settled part of every path first, so that the detours fill what is left.
  void place_detours(std::span<const Destination> all, std::span<const Flow> sources) {
    crowding_.clear();
    std::vector<const Destination*> blocked;
    for (const Destination& to : all) {
      if (!tracer_.add_loads(tables_[to.lid], to.host->leaf, sources, loads_).empty()) blocked.push_back(&to);
    }
    // Flows that stick above the leaves are wide, and have no choice of the last link, so they go first.
    for (const bool wide_only : {true, false}) {
      for (const Destination* to : blocked) {
        const Column column = tables_[to->lid];
        const SwitchId target = to->host->leaf;
        for (const Flow flow : tracer_.trace(column, target, sources, [](LinkId, std::uint32_t) {})) {
          if (!wide_only || ranks_[flow.at] > ranks_[target]) send_on(column, flow, target);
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
        std::size_t i = (to.lid + at) % neighbours.size();
        while (!ways.allows(neighbours[i].link)) i = i + 1 == neighbours.size() ? 0 : i + 1;
        column[at] = neighbours[i].port;
      }
    }
  }

 private:
  // A switch with more than one way to the target.
  struct Chooser {
    HomePorts::Slots slots;
    SwitchId at;
    LinkId first_link;
  };

  void find_choosers(SwitchId target, std::vector<Chooser>& choosers) const {
    const auto ways = choices_.towards(target);
    choosers.clear();
    for (SwitchId at = 0; at < fabric_.switch_count(); ++at) {
      if (ways.has_several(at)) choosers.push_back({home_.slots(at), at, fabric_.link(at, 0)});
    }
  }

  // The way down is the host's own way up, reversed. Returns the switch where that ends.
  SwitchId take_way_down(Column column, SwitchId target) const {
    const auto ways = choices_.towards(target);
    SwitchId at = target;
    while (const PortNumber up = home_.slots(at).port()) {
      const LinkId down = fabric_.reverse(fabric_.link(at, up));
      at = fabric_.origin(down);
      if (ways.allows(down)) column[at] = fabric_.port(down);
    }
    return at;
  }

  // A detour is back on its home path once it comes down below the level where it left it.
  bool still_astray(SwitchId left_at, LinkId link) const {
    return ranks_[fabric_.peer(link)] >= ranks_[left_at];
  }

  void send_on(Column column, Flow flow, SwitchId target) {
    const auto shifts = crowding_.between(flow.at, target);
    for (SwitchId at = flow.at; at != target;) {
      const LinkId link = settle(column, at, target);
      loads_[link] += flow.paths;
      if (still_astray(flow.at, link)) crowding_.add(link, shifts);
      at = fabric_.peer(link);
    }
  }

  LinkId settle(Column column, SwitchId at, SwitchId target) {
    if (column[at] == kNoPort) column[at] = best_detour(column, at, target);
    return fabric_.link(at, column[at]);
  }

  // Detours that fall in the same shift keep apart. Load decides the rest.
  PortNumber best_detour(Column column, SwitchId at, SwitchId target) {
    const auto ways = choices_.towards(target);
    const auto shifts = crowding_.between(at, target);
    PortNumber best = kNoPort;
    std::pair least(std::numeric_limits<std::uint32_t>::max(), 0.0);
    for (const Neighbour& way : fabric_.neighbours(at)) {
      if (!ways.allows(way.link)) continue;
      std::pair cost(crowding_.cost(way.link, shifts), strain(way.link));
      for (SwitchId next = way.peer; next != target && cost < least;) {
        const LinkId link = settle(column, next, target);
        if (still_astray(at, link)) cost.first += crowding_.cost(link, shifts);
        cost.second += strain(link);
        next = fabric_.peer(link);
      }
      if (cost < least) {
        least = cost;
        best = way.port;
      }
    }
    return best;
  }

  // Steep, so that a path's busiest link counts most and the others still break ties.
  double strain(LinkId link) const {
    double power = loads_[link];
    for (int i = 0; i < 3; ++i) power *= power;
    return power;
  }

  const Fabric& fabric_;
  const Ranks& ranks_;
  const Choices& choices_;
  Tables& tables_;
  HomePorts home_;
  Tracer tracer_;
  Loads loads_;
  Crowding crowding_;
};

}  // namespace

Tables balanced_tables(const Fabric& fabric, const Ranks& ranks, const Choices& choices,
                       const Numbering& hosts) {
  Tables tables(fabric);
  choices.route_switches(fabric, tables);
  Balancer balancer(fabric, ranks, choices, hosts, tables);
  const auto from_compute = flows_from(fabric, [](const Host& host) { return host.compute; });
  const auto from_others = flows_from(fabric, [](const Host& host) { return !host.compute; });

  std::vector<std::vector<Destination>> sets;
  bool unfinished = false;
  for (const bool compute : {true, false}) {
    for (Lid offset = 0;; ++offset) {
      auto set = destinations(hosts, compute, offset);
      if (set.empty()) break;
      balancer.take_home_ports(set);
      unfinished |= std::ranges::any_of(set, &Destination::unfinished);
      sets.push_back(std::move(set));
    }
  }
  if (!unfinished) return tables;

  for (const auto& set : sets) balancer.place_detours(set, from_compute);
  for (const auto& set : sets) {
    balancer.place_detours(set, from_others);
    balancer.fill_unused(set);
  }
  return tables;
}

}  // namespace sm_ll::routing
