#include "btl_openib/port.hpp"

#include <hwloc/openfabrics-verbs.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {
namespace {

// Each of the two fields has one bit set.
unsigned megabits(const ibv_port_attr& attributes) {
  constexpr std::array<unsigned, 9> kLanes{1, 4, 8, 12, 2};
  constexpr std::array<unsigned, 9> kLaneMegabits{2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
  const auto bit = [](uint8_t field) { return static_cast<size_t>(std::countr_zero(field)); };
  return kLanes[bit(attributes.active_width)] * kLaneMegabits[bit(attributes.active_speed)];
}

// Why a port cannot be used. No exception: a host without RDMA is no error, and a C program that was built
// with AddressSanitizer dies of any throw.
using Obstacle = std::optional<std::string>;

std::string failure_of(const char* call, int error) {
  return std::string(call) + ": " + std::generic_category().message(error);
}

Obstacle read_infiniband_address(Port& port, const ibv_port_attr& attributes, uint16_t partition) {
  ibv_gid gid{};
  if (ibv_query_gid(port.context, port.number, 0, &gid) != 0) return failure_of("ibv_query_gid", errno);
  for (int index = 0; index < attributes.pkey_tbl_len; ++index) {
    __be16 pkey = 0;
    if (ibv_query_pkey(port.context, port.number, index, &pkey) != 0) break;
    const uint16_t found = paths::partition_of(be16toh(pkey));
    if (found == 0 || (partition != 0 && found != partition)) continue;
    port.address = {{Gid::from(gid)}, 1, true, be16toh(pkey)};
    return {};
  }
  return "not a member of the partition (btl_openib_pkey)";
}

// We keep addresses, never table indexes: rdma_cm finds the index and the RoCE version on each host.
Obstacle read_roce_addresses(Port& port, const ibv_port_attr& attributes, size_t ports_of_device) {
  std::vector<ibv_gid_entry> table(static_cast<size_t>(attributes.gid_tbl_len) * ports_of_device);
  const ssize_t entries = ibv_query_gid_table(port.context, table.data(), table.size(), 0);
  if (entries < 0) return failure_of("ibv_query_gid_table", static_cast<int>(-entries));
  std::vector<Gid> gids;
  for (const ibv_gid_entry& entry : std::span(table).first(static_cast<size_t>(entries))) {
    const Gid gid = Gid::from(entry.gid);
    if (entry.port_num != port.number || std::ranges::count(gids, gid) != 0) continue;
    if (gids.empty()) port.interface_index = entry.ndev_ifindex;
    gids.push_back(gid);
  }
  if (gids.empty()) return "no IP address";
  std::ranges::sort(gids, {}, [](const Gid& gid) { return std::pair(ip_kind(gid), gid); });
  port.address.gid_count = static_cast<uint8_t>(std::min(gids.size(), port.address.slots.size()));
  std::copy_n(gids.begin(), port.address.gid_count, port.address.slots.begin());
  return {};
}

Obstacle describe(Port& port, const ibv_device_attr& device, const PortWishes& wishes) {
  if (!wishes.include.empty() && !wishes.include.contains(port)) {
    return "not in btl_openib_if_include";
  }
  if (wishes.exclude.contains(port)) return "in btl_openib_if_exclude";
  if (port.context->device->transport_type != IBV_TRANSPORT_IB || device.max_srq == 0) {
    return "neither InfiniBand nor RoCE with shared receive queues";
  }
  ibv_port_attr attributes{};
  if (const int error = ibv_query_port(port.context, port.number, &attributes)) {
    return failure_of("ibv_query_port", error);
  }
  if (attributes.state != IBV_PORT_ACTIVE) {
    return std::string("its state is ") + ibv_port_state_str(attributes.state) +
           "; check the cable and, on InfiniBand, the subnet manager";
  }
  port.megabits = megabits(attributes);
  port.largest_transfer = std::min(attributes.max_msg_sz, uint32_t{1} << 30);
  if (attributes.link_layer == IBV_LINK_LAYER_ETHERNET) {
    return read_roce_addresses(port, attributes, device.phys_port_cnt);
  }
  return read_infiniband_address(port, attributes, wishes.partition);
}

void note_obstacle(PortSurvey& survey, const std::string& text) {
  survey.obstacles += (survey.obstacles.empty() ? "" : ". ") + text;
}

void survey_device(ibv_context* context, const PortWishes& wishes, PortSurvey& survey) {
  ibv_device_attr device{};
  if (const int error = ibv_query_device(context, &device)) {
    return note_obstacle(survey, failure_of("ibv_query_device", error));
  }
  for (unsigned number = 1; number <= device.phys_port_cnt; ++number) {
    Port port;
    port.context = context;
    port.device = ibv_get_device_name(context->device);
    port.number = static_cast<uint8_t>(number);
    if (const Obstacle obstacle = describe(port, device, wishes)) {
      note_obstacle(survey, port.name() + ": " + *obstacle);
    } else {
      survey.usable.push_back(port);
    }
  }
}

PortSurvey no_device(const char* call, int error) {
  return {{},
          failure_of(call, error) +
              "; load the device's driver, ib_uverbs and rdma_ucm, install its verbs provider, "
              "and allow access to /dev/infiniband"};
}

}  // namespace

std::optional<uint16_t> partition_in(const std::string& text) {
  char* rest = nullptr;
  const unsigned long key = std::strtoul(text.c_str(), &rest, 0);
  if (*rest != '\0' || key > UINT16_MAX) return std::nullopt;
  return paths::partition_of(static_cast<uint16_t>(key));
}

PortSurvey survey_ports(const PortWishes& wishes) {
  int count = 0;
  const Owned<ibv_device*, ibv_free_device_list> devices(ibv_get_device_list(&count));
  if (!devices || count == 0) return no_device("ibv_get_device_list", devices ? ENODEV : errno);
  // Before Linux 5.12, fork took registered pages away from the parent.
  if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
  const Owned<ibv_context*, rdma_free_devices> contexts(rdma_get_devices(&count));
  if (!contexts || count == 0) return no_device("rdma_get_devices", contexts ? ENODEV : errno);
  PortSurvey survey;
  for (ibv_context* context : std::span(contexts.get(), static_cast<size_t>(count))) {
    survey_device(context, wishes, survey);
  }
  return survey;
}

void measure_nearness(hwloc_topology_t topology, std::span<Port> ports) {
  const Owned<hwloc_bitmap_s, hwloc_bitmap_free> rank(hwloc_bitmap_alloc());
  const Owned<hwloc_bitmap_s, hwloc_bitmap_free> device(hwloc_bitmap_alloc());
  if (hwloc_get_cpubind(topology, rank.get(), HWLOC_CPUBIND_PROCESS) != 0) return;
  for (Port& port : ports) {
    if (hwloc_ibv_get_device_cpuset(topology, port.context->device, device.get()) == 0) {
      port.nearness = nearness(topology, rank.get(), device.get());
    }
  }
}

}  // namespace sm_ll::openib
