#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "routing/error.hpp"

namespace sm_ll::routing {

using Guid = std::uint64_t;
using Lid = std::uint32_t;
using PortNumber = std::uint8_t;
using SwitchId = std::uint32_t;  // Position among the switches, in GUID order.
using LinkId = std::uint32_t;    // One switch port, as a way out of its switch.

inline constexpr Lid kMaxLid = 0xBFFF;
inline constexpr unsigned kMaxLmc = 7;
inline constexpr PortNumber kNoPort = 255;
inline constexpr SwitchId kNoSwitch = ~SwitchId{0};
inline constexpr std::size_t kMaxSwitches = 16'384;
inline constexpr std::size_t kMaxSwitchPorts = 1'048'576;

struct Address {
  Guid port_guid = 0;
  Lid lid = 0;
  unsigned lmc = 0;

  Lid lid_count() const { return Lid{1} << lmc; }
};

struct Node {
  Guid guid = 0;
  std::string name;
  Address address;
  LineNumber line = kNoLine;
};

struct Switch : Node {
  PortNumber port_count = 0;  // Without the management port, 0.
  bool root = false;
};

struct Socket {
  Guid switch_guid = 0;
  PortNumber port = 0;
};

// One port of a channel adapter or a router.
struct Host : Node {
  Socket socket;
  bool is_aggregation_node = false;
  bool compute = true;
  SwitchId leaf = kNoSwitch;  // Set by Fabric.
};

struct Device {
  std::uint64_t vendor = 0;
  std::uint64_t id = 0;
};
inline constexpr Device kUnknownDevice;

// SHARP's reduction engine inside a switch, which shows as a channel adapter on an extra port.
bool is_aggregation_node(Device device, std::string_view description);

// What a front end found, in any order. A cable may be listed from one end or from both.
struct Inventory {
  std::vector<Switch> switches;
  std::vector<Host> hosts;
  std::vector<std::pair<Socket, Socket>> cables;
  std::vector<std::string> warnings;
};

// A cable to another switch, seen from one end.
struct Neighbour {
  SwitchId peer;
  LinkId link;
  PortNumber port;
};

// A checked inventory in a canonical order, so that equal fabrics get equal tables. Nodes that
// are still booting are no part of it.
class Fabric {
 public:
  explicit Fabric(Inventory inventory);

  // Each throws if no GUID of the list is in the fabric. A host stands for its switch among the roots.
  void set_roots(std::span<const Guid> guids);
  void set_compute_hosts(std::span<const Guid> guids);

  const std::vector<Switch>& switches() const { return switches_; }
  const std::vector<Host>& hosts() const { return hosts_; }  // By switch, then by port.
  // Not among the hosts: they are routed and judged as further addresses of their switches.
  const std::vector<Host>& aggregation_nodes() const { return aggregation_nodes_; }
  const std::vector<std::string>& warnings() const { return warnings_; }
  SwitchId switch_count() const { return static_cast<SwitchId>(switches_.size()); }
  std::optional<SwitchId> find_switch(Guid guid) const;
  Lid top_lid() const { return static_cast<Lid>(owners_.size() - 1); }
  const Node* owner(Lid lid) const { return lid < owners_.size() ? owners_[lid] : nullptr; }

  LinkId link_count() const { return first_link_.back(); }
  bool has_port(SwitchId at, PortNumber port) const { return link(at, port) < first_link_[at + 1]; }
  LinkId link(SwitchId at, PortNumber port) const { return first_link_[at] + port; }
  SwitchId peer(LinkId link) const { return peers_[link]; }  // kNoSwitch unless it leads to a switch.
  LinkId reverse(LinkId link) const { return reverses_[link]; }
  SwitchId origin(LinkId link) const { return peer(reverse(link)); }
  PortNumber port(LinkId link) const { return static_cast<PortNumber>(link - first_link_[origin(link)]); }
  std::span<const Neighbour> neighbours(SwitchId at) const { return neighbours_[at]; }

  // `owners_` points into the node lists, which a move keeps and a copy would not.
  Fabric(Fabric&&) = default;
  Fabric& operator=(Fabric&&) = default;

 private:
  SwitchId locate(Socket socket) const;
  void connect(std::span<const std::pair<Socket, Socket>> cables);
  void claim_lids(const Node& node);

  std::vector<Switch> switches_;
  std::vector<Host> hosts_;
  std::vector<Host> aggregation_nodes_;
  std::vector<std::string> warnings_;
  std::vector<const Node*> owners_;
  std::vector<LinkId> first_link_;
  std::vector<SwitchId> peers_;
  std::vector<LinkId> reverses_;
  std::vector<std::vector<Neighbour>> neighbours_;
};

// Calls visit(lid, switch, port) for every LID that is inside a switch, with the port that leads to it there.
template <class Visit>
void for_each_switch_lid(const Fabric& fabric, Visit visit) {
  const auto visit_all = [&](const Address& address, SwitchId at, PortNumber port) {
    for (Lid offset = 0; offset < address.lid_count(); ++offset) visit(address.lid + offset, at, port);
  };
  for (SwitchId at = 0; at < fabric.switch_count(); ++at) visit_all(fabric.switches()[at].address, at, 0);
  for (const Host& node : fabric.aggregation_nodes()) visit_all(node.address, node.leaf, node.socket.port);
}

// A node's description without the control characters that would act on a terminal or split a line.
std::string printable(std::string_view text);
std::string describe(const Node& node);

}  // namespace sm_ll::routing
