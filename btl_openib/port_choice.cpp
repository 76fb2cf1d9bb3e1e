#include "btl_openib/port_choice.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <tuple>

#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {
namespace {

int common_leading_bits(const Gid& one, const Gid& other) {
  const int high = std::countl_zero(be64toh(one.prefix ^ other.prefix));
  return high < 64 ? high : 64 + std::countl_zero(be64toh(one.guid ^ other.guid));
}

// Two limited members of a partition cannot talk to each other.
std::optional<uint16_t> common_pkey(const PortAddress& ours, const PortAddress& theirs) {
  for (const uint16_t own : ours.pkeys) {
    for (const uint16_t other : theirs.pkeys) {
      const bool same_partition = own != 0 && paths::partition_of(own) == paths::partition_of(other);
      if (same_partition && ((own | other) & paths::kFullMember) != 0) return own;
    }
  }
  return std::nullopt;
}

// Unlike rank % rails, the sum of its digits also spreads the ranks of one socket, which may all be even.
size_t rail_of(size_t local_rank, size_t rails) {
  size_t sum = 0;
  for (; rails > 1 && local_rank != 0; local_rank /= rails) sum += local_rank % rails;
  return sum % rails;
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

const Port& choose_port(std::span<const Port> ports, unsigned local_rank, const FabricTest& joined) {
  const auto subnet = [](const Port& port) {
    return std::pair(!port.address.infiniband,
                     port.address.infiniband ? be64toh(port.address.slots[0].prefix) : 0);
  };
  const Port& first = *std::ranges::min_element(ports, {}, [&](const Port& port) {
    return std::tuple(!port.address.infiniband, ~port.rated_megabits, subnet(port), port.name());
  });
  std::vector<const Port*> rails;
  for (const Port& port : ports) {
    if (subnet(port) == subnet(first)) rails.push_back(&port);
  }
  const auto cost = [](const Port* port) { return std::pair(~port->megabits, -port->nearness); };
  std::ranges::sort(rails, {}, [&](const Port* port) { return std::pair(cost(port), port->name()); });
  while (true) {
    const auto equals = static_cast<size_t>(std::ranges::count(rails, cost(rails.front()), cost));
    const Port* choice = rails[rail_of(local_rank, equals)];
    if (choice == &first || joined(*choice, first)) return *choice;
    std::erase(rails, choice);
  }
}

IpKind ip_kind(const Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  if (IN6_IS_ADDR_V4MAPPED(&address)) return IpKind::v4;
  return IN6_IS_ADDR_LINKLOCAL(&address) ? IpKind::link_local : IpKind::v6;
}

std::optional<paths::PathKey> choose_path(const Port& ours, const PortAddress& theirs,
                                          const RouteTest& has_route) {
  const std::optional<uint16_t> pkey = common_pkey(ours.address, theirs);
  if (ours.address.infiniband != theirs.infiniband || !pkey) return std::nullopt;
  const auto cost = [](const paths::PathKey& path) {
    return std::pair(ip_kind(path.source), -common_leading_bits(path.source, path.destination));
  };
  std::optional<paths::PathKey> best;
  for (size_t index = 0; index < ours.address.gid_count; ++index) {
    const Gid& source = ours.address.slots[index];
    for (const Gid& destination : theirs.gids()) {
      const paths::PathKey path{source, destination, *pkey};
      if (best && cost(*best) <= cost(path)) continue;
      if (theirs.infiniband ? source.prefix == destination.prefix
                            : ip_kind(source) == ip_kind(destination) &&
                                  has_route(ours.interfaces[index], source, destination)) {
        best = path;
      }
    }
  }
  return best;
}

std::string to_text(const Gid& gid) {
  const auto address = std::bit_cast<in6_addr>(gid);
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ip_kind(gid) == IpKind::v4 ? inet_ntop(AF_INET, &address.s6_addr32[3], text.data(), text.size())
                                    : inet_ntop(AF_INET6, &address, text.data(), text.size());
}

std::string pkey_text(uint16_t pkey) {
  std::array<char, 4> digits{};
  return "0x" + std::string(digits.data(), std::to_chars(digits.begin(), digits.end(), pkey, 16).ptr);
}

std::string to_text(const PortAddress& address) {
  std::string text = address.infiniband ? "InfiniBand" : "RoCE";
  for (const Gid& gid : address.gids()) text += " " + to_text(gid);
  if (!address.infiniband) return text;
  text += ", P_Keys";
  for (const uint16_t pkey : address.pkeys) {
    if (pkey != 0) text += " " + pkey_text(pkey) + ((pkey & paths::kFullMember) == 0 ? " (limited)" : "");
  }
  return text;
}

}  // namespace sm_ll::openib
