#include "routing/fabric.hpp"

#include <algorithm>
#include <unordered_set>

#include "routing/booting.hpp"

namespace sm_ll::routing {
namespace {

bool listed(const std::unordered_set<Guid>& guids, const Node& node) {
  return guids.contains(node.guid) || guids.contains(node.address.port_guid);
}

}  // namespace

bool is_aggregation_node(Device device, std::string_view description) {
  constexpr Device kMellanoxSharp{0x2c9, 0xcf09};
  return (device.vendor == kMellanoxSharp.vendor && device.id == kMellanoxSharp.id) ||
         description.ends_with(" Aggregation Node");
}

Fabric::Fabric(Inventory inventory) : first_link_{0} {
  leave_out_booting_nodes(inventory);
  switches_ = std::move(inventory.switches);
  warnings_ = std::move(inventory.warnings);
  if (switches_.empty()) fail(kNoLine, "the fabric has no switch");
  if (switches_.size() > kMaxSwitches) {
    fail(kNoLine, "the fabric has {} switches; the limit is {}", switches_.size(), kMaxSwitches);
  }
  std::ranges::sort(switches_, {}, &Switch::guid);
  for (const Switch& node : switches_) {
    first_link_.push_back(first_link_.back() + node.port_count + 1);
    claim_lids(node);
  }
  if (link_count() - switch_count() > kMaxSwitchPorts) {
    fail(kNoLine, "the fabric has more than {} switch ports, which is the limit", kMaxSwitchPorts);
  }
  connect(inventory.cables);

  for (Host& host : inventory.hosts) {
    host.leaf = locate(host.socket);
    (host.is_aggregation_node ? aggregation_nodes_ : hosts_).push_back(std::move(host));
  }
  std::ranges::sort(hosts_, {}, [&](const Host& host) { return link(host.leaf, host.socket.port); });
  for (const Host& host : hosts_) claim_lids(host);
  for (const Host& node : aggregation_nodes_) claim_lids(node);
}

SwitchId Fabric::locate(Socket socket) const {
  const auto found = find_switch(socket.switch_guid);
  if (!found || socket.port == 0 || !has_port(*found, socket.port)) {
    fail(kNoLine, "a cable leads to port {} of switch {:#018x}, which does not exist", socket.port,
         socket.switch_guid);
  }
  return *found;
}

void Fabric::connect(std::span<const std::pair<Socket, Socket>> cables) {
  peers_.assign(link_count(), kNoSwitch);
  reverses_.resize(link_count());
  for (const auto& [near, far] : cables) {
    const SwitchId from = locate(near);
    const SwitchId to = locate(far);
    if (from == to) continue;  // A loop-back cable leads nowhere.
    const LinkId out = link(from, near.port);
    const LinkId back = link(to, far.port);
    peers_[out] = to;
    peers_[back] = from;
    reverses_[out] = back;
    reverses_[back] = out;
  }
  neighbours_.resize(switch_count());
  for (SwitchId at = 0; at < switch_count(); ++at) {
    for (LinkId out = first_link_[at]; out < first_link_[at + 1]; ++out) {
      if (peer(out) == kNoSwitch) continue;
      if (reverse(reverse(out)) != out)
        fail(kNoLine, "two cables share a port of {}", describe(switches_[peer(out)]));
      neighbours_[at].push_back({peer(out), out, port(out)});
    }
  }
}

void Fabric::claim_lids(const Node& node) {
  const Address& address = node.address;
  if (address.lmc > kMaxLmc) {
    fail(node.line, "{} has LMC {}; the highest is {}", describe(node), address.lmc, kMaxLmc);
  }
  if (address.lid > kMaxLid + 1 - address.lid_count()) {
    fail(node.line, "{} has LID {} with LMC {}; the highest unicast LID is {}", describe(node), address.lid,
         address.lmc, kMaxLid);
  }
  const Lid end = address.lid + address.lid_count();
  if (owners_.size() < end) owners_.resize(end);
  for (Lid lid = address.lid; lid < end; ++lid) {
    if (const Node* other = std::exchange(owners_[lid], &node)) {
      fail(node.line, "LID {} belongs to both {} and {}", lid, describe(*other), describe(node));
    }
  }
}

std::optional<SwitchId> Fabric::find_switch(Guid guid) const {
  const auto found = std::ranges::lower_bound(switches_, guid, {}, &Switch::guid);
  if (found == switches_.end() || found->guid != guid) return std::nullopt;
  return static_cast<SwitchId>(found - switches_.begin());
}

void Fabric::set_roots(std::span<const Guid> guids) {
  const std::unordered_set<Guid> wanted(guids.begin(), guids.end());
  for (Switch& node : switches_) node.root = listed(wanted, node);
  for (const Host& host : hosts_) switches_[host.leaf].root |= listed(wanted, host);
  if (std::ranges::none_of(switches_, &Switch::root)) {
    fail(kNoLine, "none of the {} root GUIDs is in the fabric", guids.size());
  }
}

void Fabric::set_compute_hosts(std::span<const Guid> guids) {
  const std::unordered_set<Guid> wanted(guids.begin(), guids.end());
  for (Host& host : hosts_) host.compute = listed(wanted, host);
  if (std::ranges::none_of(hosts_, &Host::compute)) {
    fail(kNoLine, "none of the {} compute-node GUIDs is a host in the fabric", guids.size());
  }
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(result, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return result;
}

std::string describe(const Node& node) {
  return fmt::format("\"{}\" ({:#018x})", printable(node.name), node.guid);
}

}  // namespace sm_ll::routing
