#include "routing/booting.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace sm_ll::routing {
namespace {

constexpr Lid kPermissiveLid = 0xFFFF;  // What recent adapters show until they get a LID.

bool is_booting(const Node& node) { return node.address.lid == 0 || node.address.lid == kPermissiveLid; }

// Among the switches that have a LID, the connected part with the most hosts, or else the most switches.
std::set<Guid> largest_part(const Inventory& inventory) {
  std::map<Guid, std::size_t> unvisited;  // With their hosts.
  for (const Switch& node : inventory.switches) {
    if (!is_booting(node)) unvisited[node.guid] = 0;
  }
  for (const Host& host : inventory.hosts) {
    if (const auto leaf = unvisited.find(host.socket.switch_guid); leaf != unvisited.end()) ++leaf->second;
  }
  std::map<Guid, std::vector<Guid>> neighbours;
  for (const auto& [near, far] : inventory.cables) {
    neighbours[near.switch_guid].push_back(far.switch_guid);
    neighbours[far.switch_guid].push_back(near.switch_guid);
  }

  std::pair<std::size_t, std::size_t> best_size;
  std::set<Guid> best;
  while (!unvisited.empty()) {
    std::set<Guid> part;
    std::size_t hosts = 0;
    for (std::vector<Guid> pending{unvisited.begin()->first}; !pending.empty();) {
      const auto next = unvisited.extract(pending.back());
      pending.pop_back();
      if (!next) continue;
      part.insert(next.key());
      hosts += next.mapped();
      std::ranges::copy(neighbours[next.key()], std::back_inserter(pending));
    }
    if (const std::pair size(hosts, part.size()); size > best_size) {
      best_size = size;
      best = std::move(part);
    }
  }
  return best;
}

// Counts the nodes that are left out for one reason, and names the first.
struct Tally {
  bool count_if(bool left_out, const Node& node) {
    if (left_out && count++ == 0) first = describe(node);
    return left_out;
  }
  void report(std::string_view reason, std::vector<std::string>& warnings) const {
    if (count == 0) return;
    warnings.push_back(fmt::format("left out {}: {}{}", reason, first,
                                   count > 1 ? fmt::format(" and {} more", count - 1) : ""));
  }

  std::size_t count = 0;
  std::string first;
};

}  // namespace

void leave_out_booting_nodes(Inventory& inventory) {
  Tally booting;
  Tally cut_off;
  if (std::ranges::any_of(inventory.switches, is_booting)) {
    const std::set<Guid> kept = largest_part(inventory);
    if (kept.empty()) {
      const Switch& node = inventory.switches.front();
      fail(node.line, "{} has no LID, nor has any other switch; let a subnet manager assign LIDs first",
           describe(node));
    }
    const auto is_lost = [&](const Node& node, Guid at) {
      return booting.count_if(is_booting(node), node) || cut_off.count_if(!kept.contains(at), node);
    };
    std::erase_if(inventory.switches, [&](const Switch& node) { return is_lost(node, node.guid); });
    std::erase_if(inventory.hosts, [&](const Host& host) { return is_lost(host, host.socket.switch_guid); });
    std::erase_if(inventory.cables, [&](const auto& cable) {
      return !kept.contains(cable.first.switch_guid) || !kept.contains(cable.second.switch_guid);
    });
  }
  std::erase_if(inventory.hosts, [&](const Host& host) { return booting.count_if(is_booting(host), host); });
  booting.report("for want of a LID", inventory.warnings);
  cut_off.report("behind a switch with no LID", inventory.warnings);
}

}  // namespace sm_ll::routing
