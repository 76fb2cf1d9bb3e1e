#include "routing/home_ports.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "routing/layout.hpp"

namespace sm_ll::routing {
namespace {

// Bounds the search for a free number. Three levels of 128-port switches need this many.
constexpr std::uint32_t kMaxPeriod = 4'096;

// One switch's cables into one plane above it.
struct Bundle {
  std::vector<PortNumber> ports;  // One cable to each parent, then the second to each, and so on.
  std::size_t parents = 0;
};

struct Member {
  SwitchId id = 0;
  std::map<SwitchId, Bundle> bundles;  // By plane.
  std::size_t fan_in = 0;              // Compute hosts, or else cables from below.
  bool carries_hosts = false;          // On itself or below.
};

// The uplinks of a plane's typical switch.
struct Pattern {
  std::map<SwitchId, std::size_t> cables;  // By plane above. Keys that are no plane's make empty slots.
  std::size_t parents = 0;
  std::size_t slots = 0;
};

// The upper quartile: damage lowers a few values, and a specially cabled switch raises a few.
template <class Measure>
std::size_t typical(const std::vector<Member>& members, Measure measure) {
  std::vector<std::size_t> values;
  for (const Member& member : members) {
    if (member.carries_hosts) values.push_back(measure(member));
  }
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return values[values.size() * 3 / 4];
}

const Bundle& bundle_into(const Member& member, SwitchId plane) {
  static const Bundle none;
  const auto found = member.bundles.find(plane);
  return found == member.bundles.end() ? none : found->second;
}

// With a spine off, 18 hosts on 17 slots would put two hosts on one link down. An empty slot for the
// spine has the eighteenth spread over all the others.
void add_lost_planes(Pattern& pattern, std::size_t fan_in) {
  const std::size_t present = pattern.cables.size();
  if (present < 3 || pattern.slots % present != 0) return;
  const std::size_t cables = pattern.slots / present;
  for (std::size_t lost = 0; lost <= std::max<std::size_t>(1, present / 6); ++lost) {
    if (fan_in % ((present + lost) * cables) != 0) continue;
    for (SwitchId i = 0; i < lost; ++i) pattern.cables[kNoSwitch - i] = cables;
    pattern.parents += lost;
    pattern.slots += lost * cables;
    return;
  }
}

Pattern find_pattern(const std::vector<Member>& members) {
  std::set<SwitchId> above;
  for (const Member& member : members) {
    for (const auto& [plane, bundle] : member.bundles) above.insert(plane);
  }
  Pattern pattern;
  for (const SwitchId plane : above) {
    const auto cables = typical(members, [&](const Member& m) { return bundle_into(m, plane).ports.size(); });
    if (cables == 0) continue;
    pattern.cables[plane] = cables;
    pattern.slots += cables;
    pattern.parents += typical(members, [&](const Member& m) { return bundle_into(m, plane).parents; });
  }
  add_lost_planes(pattern, typical(members, [](const Member& member) { return member.fan_in; }));
  return pattern;
}

// Parallel cables are seated by port number if they can be, so that losing one does not move the rest.
std::vector<PortNumber> seat(const Bundle& bundle, std::size_t seats) {
  std::vector<PortNumber> seated(seats);
  bool by_number = bundle.parents == 1;
  for (const PortNumber port : bundle.ports) by_number &= std::exchange(seated[port % seats], port) == 0;
  if (!by_number) {
    seated = bundle.ports;
    seated.resize(seats);
  }
  return seated;
}

// A switch with more uplinks than the pattern gets only empty slots, so that all are used, by load.
std::vector<PortNumber> fill_slots(const Member& member, const Pattern& pattern) {
  const bool fits = std::ranges::all_of(member.bundles, [&](const auto& entry) {
    const auto expected = pattern.cables.find(entry.first);
    return expected != pattern.cables.end() && entry.second.ports.size() <= expected->second;
  });
  std::vector<PortNumber> slots;
  if (fits) {
    std::vector<std::vector<PortNumber>> seated;
    seated.reserve(pattern.cables.size());
    for (const auto& [plane, cables] : pattern.cables)
      seated.push_back(seat(bundle_into(member, plane), cables));
    for (std::size_t cable = 0; slots.size() < pattern.slots; ++cable) {
      for (const auto& ports : seated) {
        if (cable < ports.size()) slots.push_back(ports[cable]);
      }
    }
  }
  slots.resize(std::max<std::size_t>(pattern.slots, 1));
  return slots;
}

std::map<SwitchId, Bundle> find_bundles(const Fabric& fabric, const Ranks& ranks,
                                        const std::vector<SwitchId>& planes, SwitchId at) {
  std::vector<std::tuple<unsigned, SwitchId, PortNumber>> uplinks;
  std::map<SwitchId, unsigned> cables_to;
  for (const Neighbour& way : fabric.neighbours(at)) {
    if (ranks[way.peer] > ranks[at]) uplinks.emplace_back(cables_to[way.peer]++, way.peer, way.port);
  }
  std::ranges::sort(uplinks);
  std::map<SwitchId, Bundle> bundles;
  for (const auto& [cable, parent, port] : uplinks) {
    Bundle& bundle = bundles[planes[parent]];
    bundle.ports.push_back(port);
    bundle.parents += cable == 0 ? 1U : 0U;
  }
  return bundles;
}

}  // namespace

HomePorts::HomePorts(const Fabric& fabric, const Ranks& ranks) : rows_(fabric.switch_count()) {
  const auto planes = find_planes(fabric, ranks);
  std::vector<std::size_t> compute_hosts(fabric.switch_count());
  std::vector<bool> carries_hosts(fabric.switch_count());
  for (const Host& host : fabric.hosts()) {
    compute_hosts[host.leaf] += host.compute ? 1U : 0U;
    carries_hosts[host.leaf] = true;
  }

  std::vector<std::size_t> dividers(fabric.switch_count(), 1);  // By plane.
  for (const auto& level : switches_by_rank(ranks)) {
    std::map<SwitchId, std::vector<Member>> members_by_plane;
    for (const SwitchId at : level) {
      std::size_t from_below = 0;
      for (const Neighbour& way : fabric.neighbours(at)) {
        if (ranks[way.peer] >= ranks[at] || !carries_hosts[way.peer]) continue;
        ++from_below;
        carries_hosts[at] = true;
      }
      members_by_plane[planes[at]].push_back({at, find_bundles(fabric, ranks, planes, at),
                                              std::max(compute_hosts[at], from_below), carries_hosts[at]});
    }
    for (const auto& [plane, members] : members_by_plane) {
      const Pattern pattern = find_pattern(members);
      for (const Member& member : members) {
        rows_[member.id] = {static_cast<std::uint32_t>(ports_.size()),
                            static_cast<std::uint32_t>(planes_.size())};
        const auto slots = fill_slots(member, pattern);
        ports_.insert(ports_.end(), slots.begin(), slots.end());
      }
      planes_.push_back(
          {static_cast<std::uint32_t>(dividers[plane]), static_cast<std::uint32_t>(pattern.slots)});
      for (const auto& [above, cables] : pattern.cables) {
        if (above < dividers.size())
          dividers[above] = std::min<std::size_t>(dividers[plane] * pattern.parents, kMaxLid);
      }
    }
  }
  selected_.resize(planes_.size());
  for (const Plane& plane : planes_) period_ = std::clamp(plane.divider * plane.slots, period_, kMaxPeriod);
}

void HomePorts::select_host(std::uint32_t number) {
  for (std::size_t i = 0; i < planes_.size(); ++i) {
    if (planes_[i].slots > 1) selected_[i] = planes_[i].pick(number);
  }
}

}  // namespace sm_ll::routing
