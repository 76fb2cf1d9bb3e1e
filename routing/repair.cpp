#include "routing/repair.hpp"

#include <algorithm>

#include "routing/traffic.hpp"

namespace sm_ll::routing {
namespace {

// A cable is idle below this share of its balanced load, both directions together. It is well under a
// half because switching a host off empties one direction, and that should move nothing.
constexpr double kIdleShare = 0.25;
// A link is overloaded above this multiple of its switch's busiest link in the balanced tables.
constexpr double kOverload = 1.2;
// Moved routes can overload the next link. Tables that take this long are not worth keeping.
constexpr int kMaxRounds = 48;

using LinkSet = std::vector<std::uint8_t>;

class Repair {
 public:
  Repair(const Fabric& fabric, const Tables& balanced, Tables& tables)
      : fabric_(fabric),
        balanced_(balanced),
        tables_(tables),
        sources_(flows_from_all_hosts(fabric)),
        fair_(host_loads(fabric, balanced)),
        kept_in_use_(fabric.link_count()) {}

  void replace_unusable(const Choices& choices) {
    const auto check = [&](Lid lid, SwitchId target) {
      const auto ways = choices.towards(target);
      const Column column = tables_[lid];
      for (SwitchId at = 0; at < column.size(); ++at) {
        if (fabric_.has_port(at, column[at]) && ways.allows(fabric_.link(at, column[at]))) {
          kept_in_use_[fabric_.link(at, column[at])] = 1;
        } else {
          column[at] = balanced_[lid][at];
        }
      }
    };
    for_each_host_lid(fabric_, [&](const Host& host, Lid lid) { check(lid, host.leaf); });
    for_each_switch_lid(fabric_, [&](Lid lid, SwitchId target, PortNumber) { check(lid, target); });
    for (Lid lid = 0; lid <= fabric_.top_lid(); ++lid) {
      if (fabric_.owner(lid) == nullptr) std::ranges::fill(tables_[lid], kNoPort);
    }
  }

  // New cables are told by the old tables, not by their load: replaced entries may already cross them.
  void fill_new_cables() {
    adopt_paths(balanced_, links_where([&](LinkId link) {
                  return kept_in_use_[link] == 0 && kept_in_use_[fabric_.reverse(link)] == 0;
                }));
  }

  // Returns whether anything moved.
  bool even_out() {
    const Loads loads = host_loads(fabric_, tables_);
    const auto on_cable = [&](const Loads& of, LinkId link) {
      return static_cast<double>(of[link]) + of[fabric_.reverse(link)];
    };
    const auto idle = [&](LinkId link) { return on_cable(loads, link) < kIdleShare * on_cable(fair_, link); };
    if (adopt_paths(balanced_, links_where(idle))) return true;

    Loads busiest(fabric_.switch_count());
    for (SwitchId at = 0; at < fabric_.switch_count(); ++at) {
      for (const Neighbour& way : fabric_.neighbours(at))
        busiest[at] = std::max(busiest[at], fair_[way.link]);
    }
    const auto overloaded = [&](LinkId link) {
      return loads[link] > kOverload * busiest[fabric_.origin(link)];
    };
    return adopt_paths(tables_, links_where(overloaded));
  }

 private:
  template <class Predicate>
  LinkSet links_where(Predicate wanted) const {
    LinkSet links(fabric_.link_count());
    for (LinkId link = 0; link < links.size(); ++link)
      links[link] = fabric_.peer(link) != kNoSwitch && wanted(link);
    return links;
  }

  // Gives its balanced path to every pair whose path in `judged` crosses one of the links.
  bool adopt_paths(const Tables& judged, const LinkSet& links) {
    if (!std::ranges::contains(links, 1)) return false;
    bool moved = false;
    Tracer tracer(fabric_);
    for_each_host_lid(fabric_, [&](const Host& host, Lid lid) {
      bool crosses = false;
      const auto note = [&](LinkId link, std::uint32_t = 0) { crosses |= links[link] != 0; };
      tracer.trace(judged[lid], host.leaf, sources_, note);
      if (!crosses) return;
      for (const Flow& source : sources_) {
        crosses = false;
        walk(fabric_, judged[lid], source.at, host.leaf, note);
        if (!crosses) continue;
        walk(fabric_, balanced_[lid], source.at, host.leaf, [&](LinkId link) {
          const PortNumber port = fabric_.port(link);
          moved |= std::exchange(tables_[lid][fabric_.origin(link)], port) != port;
        });
      }
    });
    return moved;
  }

  const Fabric& fabric_;
  const Tables& balanced_;
  Tables& tables_;
  std::vector<Flow> sources_;
  Loads fair_;
  LinkSet kept_in_use_;
};

}  // namespace

bool repair(const Fabric& fabric, const Choices& choices, const Tables& balanced, Tables& tables) {
  if (tables == balanced) return false;
  const Tables before = tables;
  Repair work(fabric, balanced, tables);
  work.replace_unusable(choices);
  work.fill_new_cables();
  for (int round = 0; round < kMaxRounds; ++round) {
    if (!work.even_out()) return tables != before;
  }
  tables = balanced;
  return true;
}

}  // namespace sm_ll::routing
