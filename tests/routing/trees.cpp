#include "tests/routing/trees.hpp"

#include <algorithm>

namespace sm_ll::routing::testing {

constexpr Guid kFirstSwitch = 0x200000;
constexpr Guid kFirstHost = 0x100000;

Tree::Tree(unsigned hosts_per_leaf, const std::vector<Level>& shape) {
  unsigned groups = 1;  // Subtrees that end on the current level.
  unsigned width = 1;   // Top switches of each.
  for (const Level& level : shape) groups *= level.children;
  const auto add_level = [&] {
    auto& added = levels.emplace_back(groups * width);
    std::ranges::generate(added, [&] { return add_switch(); });
  };
  add_level();
  for (const Guid leaf : levels[0]) {
    for (unsigned i = 0; i < hosts_per_leaf; ++i) add_host(leaf);
  }
  for (const Level& level : shape) {
    const std::vector<Guid> below = levels.back();
    const unsigned width_below = width;
    groups /= level.children;
    width *= level.parents;
    add_level();
    for (unsigned i = 0; i < below.size(); ++i) {
      const unsigned first_parent =
          i / width_below / level.children * width + i % width_below * level.parents;
      for (unsigned n = 0; n < level.parents * level.cables; ++n) {
        add_cable(below[i], levels.back()[first_parent + n / level.cables]);
      }
    }
  }
}

Guid Tree::add_switch() {
  Switch& node = inventory.switches.emplace_back();
  node.guid = node.address.port_guid = kFirstSwitch + switches_made_++;
  return node.guid;
}

Socket Tree::next_socket(Guid guid) {
  return {guid, ++std::ranges::lower_bound(inventory.switches, guid, {}, &Switch::guid)->port_count};
}

void Tree::add_cable(Guid lower, Guid upper) {
  const Socket near = next_socket(lower);
  inventory.cables.emplace_back(near, next_socket(upper));
}

Host& Tree::add_host(Guid at) {
  Host& host = inventory.hosts.emplace_back();
  host.guid = host.address.port_guid = kFirstHost + hosts_made_++;
  host.socket = next_socket(at);
  return host;
}

void Tree::remove_switch(Guid guid) {
  std::erase_if(inventory.switches, [&](const Switch& node) { return node.guid == guid; });
  std::erase_if(inventory.hosts, [&](const Host& host) { return host.socket.switch_guid == guid; });
  std::erase_if(inventory.cables, [&](const auto& cable) {
    return cable.first.switch_guid == guid || cable.second.switch_guid == guid;
  });
}

void Tree::remove_cables(std::size_t count, std::mt19937& random) {
  auto& cables = inventory.cables;
  for (; count > 0 && !cables.empty(); --count) {
    std::swap(cables[random() % cables.size()], cables.back());
    const auto cable = cables.back();
    cables.pop_back();
    if (!connected()) cables.push_back(cable);
  }
}

bool Tree::connected() const {
  std::vector<bool> reached(switches_made_);
  reached[inventory.switches.front().guid - kFirstSwitch] = true;
  std::size_t count = 1;
  for (std::size_t before = 0; before != count;) {
    before = count;
    for (const auto& [near, far] : inventory.cables) {
      auto one = reached[near.switch_guid - kFirstSwitch];
      auto other = reached[far.switch_guid - kFirstSwitch];
      if (one == other) continue;
      one = other = true;
      ++count;
    }
  }
  return count == inventory.switches.size();
}

Fabric Tree::fabric(unsigned lmc) const {
  Inventory addressed = inventory;
  for (Host& host : addressed.hosts) {
    host.address.lid = static_cast<Lid>(host.address.port_guid - kFirstHost + 1) << lmc;
    host.address.lmc = lmc;
  }
  for (Switch& node : addressed.switches) {
    node.address.lid = static_cast<Lid>(((hosts_made_ + 1) << lmc) + node.guid - kFirstSwitch);
  }
  return Fabric(std::move(addressed));
}

}  // namespace sm_ll::routing::testing
