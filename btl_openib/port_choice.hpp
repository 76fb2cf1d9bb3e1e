// Which port a rank uses, and which of its addresses for a peer. No device is touched here.
#pragma once

#include <hwloc.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "btl_openib/address.hpp"

struct ibv_context;

namespace sm_ll::openib {

struct Port {
  ibv_context* context = nullptr;
  std::string device;
  uint8_t number = 1;
  unsigned megabits = 0;
  unsigned rated_megabits = 0;  // does not fall when a link is degraded
  int nearness = 0;
  uint32_t largest_transfer = 0;
  uint32_t max_queue_pairs = 0;  // These three are its device's.
  int max_reads_in_flight = 0;
  bool has_atomics = false;
  PortAddress address;
  std::array<uint32_t, kMaxGids> interfaces{};  // the network interface of each GID, on RoCE

  std::string name() const { return device + ":" + std::to_string(number); }
};

// The value of btl_openib_if_include or btl_openib_if_exclude, such as "mlx5_0,mlx5_1:2".
class PortList {
 public:
  explicit PortList(std::string_view text);

  bool empty() const { return entries_.empty(); }
  bool contains(const Port& port) const;

 private:
  std::vector<std::string> entries_;
};

// The depth of the smallest part of the machine that holds both sets of CPUs: greater is nearer.
int nearness(hwloc_topology_t topology, hwloc_const_cpuset_t rank, hwloc_const_cpuset_t device);

using FabricTest = std::function<bool(const Port& one, const Port& other)>;

// Every rank must land on one fabric: that of the first port by kind, rated speed, subnet and name. Of the
// ports that are `joined` to that one, a node's ranks share the fastest and nearest.
const Port& choose_port(std::span<const Port> ports, unsigned local_rank, const FabricTest& joined);

enum class IpKind : uint8_t { v4, v6, link_local };  // in order of preference
IpKind ip_kind(const Gid& gid);

using RouteTest = std::function<bool(uint32_t interface, const Gid& source, const Gid& destination)>;

// Empty if the two ports cannot talk. `has_route` is asked only on RoCE.
std::optional<paths::PathKey> choose_path(const Port& ours, const PortAddress& theirs,
                                          const RouteTest& has_route);

// For messages, such as "InfiniBand fe80::2, P_Keys 0xffff 0x1".
std::string to_text(const PortAddress& address);
std::string to_text(const Gid& gid);
std::string pkey_text(uint16_t pkey);

}  // namespace sm_ll::openib
