// Which port a rank uses, and which of its addresses for a peer. No device is touched here.
#pragma once

#include <hwloc.h>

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
  int nearness = 0;
  uint32_t largest_transfer = 0;
  uint32_t interface_index = 0;  // of a RoCE port's link-local addresses
  PortAddress address;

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

// Every rank must land on the same fabric, so kind, speed and subnet count before nearness.
const Port& best_port(std::span<const Port> ports);

enum class IpKind : uint8_t { v4, v6, link_local };  // in order of preference
IpKind ip_kind(const Gid& gid);

struct GidPair {
  Gid source;
  Gid destination;
};

// Empty if the two ports cannot be on one fabric.
std::optional<GidPair> choose_gids(const PortAddress& ours, const PortAddress& theirs);

}  // namespace sm_ll::openib
