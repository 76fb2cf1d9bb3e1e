#include "btl_openib/port_choice.hpp"

#include <algorithm>
#include <bit>
#include <tuple>

#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {
namespace {

int common_leading_bits(const Gid& one, const Gid& other) {
  const int high = std::countl_zero(be64toh(one.prefix ^ other.prefix));
  return high < 64 ? high : 64 + std::countl_zero(be64toh(one.guid ^ other.guid));
}

}  // namespace

PortList::PortList(std::string_view text) {
  while (!text.empty()) {
    const size_t length = std::min(text.find_first_of(", \t\r\"'"), text.size());
    if (length > 0) entries_.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

bool PortList::contains(const Port& port) const {
  return std::ranges::any_of(
      entries_, [&](const std::string& entry) { return entry == port.device || entry == port.name(); });
}

int nearness(hwloc_topology_t topology, hwloc_const_cpuset_t rank, hwloc_const_cpuset_t device) {
  const Owned<hwloc_bitmap_s, hwloc_bitmap_free> both(hwloc_bitmap_alloc());
  hwloc_bitmap_or(both.get(), rank, device);
  // A batch system may hide CPUs from us. A device that has only those is as far as can be.
  hwloc_const_cpuset_t visible = hwloc_topology_get_topology_cpuset(topology);
  if (hwloc_bitmap_intersects(device, visible) == 0) return -1;
  hwloc_bitmap_and(both.get(), both.get(), visible);
  return hwloc_get_obj_covering_cpuset(topology, both.get())->depth;
}

const Port& best_port(std::span<const Port> ports) {
  return *std::ranges::min_element(ports, {}, [](const Port& port) {
    const uint64_t subnet = port.address.infiniband ? be64toh(port.address.slots[0].prefix) : 0;
    return std::tuple(!port.address.infiniband, ~port.megabits, subnet, -port.nearness, port.name());
  });
}

IpKind ip_kind(const Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  if (IN6_IS_ADDR_V4MAPPED(&address)) return IpKind::v4;
  return IN6_IS_ADDR_LINKLOCAL(&address) ? IpKind::link_local : IpKind::v6;
}

std::optional<GidPair> choose_gids(const PortAddress& ours, const PortAddress& theirs) {
  if (ours.infiniband != theirs.infiniband) return std::nullopt;
  const auto cost = [](const GidPair& pair) {
    return std::pair(ip_kind(pair.source), -common_leading_bits(pair.source, pair.destination));
  };
  std::optional<GidPair> best;
  for (const Gid& source : ours.gids()) {
    for (const Gid& destination : theirs.gids()) {
      const bool joined =
          ours.infiniband ? source.prefix == destination.prefix : ip_kind(source) == ip_kind(destination);
      const GidPair pair{source, destination};
      if (joined && (!best || cost(pair) < cost(*best))) best = pair;
    }
  }
  return best;
}

}  // namespace sm_ll::openib
