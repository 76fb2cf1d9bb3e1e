#include "btl_openib/port.hpp"

#include <hwloc/openfabrics-verbs.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <map>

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

// The kernel looks for an AF_IB listener only in the host's own namespace, which alone has the second file.
bool is_in_network_namespace() {
  return access("/proc/sys/net/core/somaxconn", F_OK) == 0 &&
         access("/proc/sys/net/core/netdev_max_backlog", F_OK) != 0;
}

// What the adapter's PCIe link is built for; 0 if it has none.
unsigned adapter_megabits(const ibv_device& device) {
  double gigatransfers = 0;
  unsigned lanes = 0;
  std::ifstream(std::string(device.ibdev_path) + "/device/max_link_speed") >> gigatransfers;
  std::ifstream(std::string(device.ibdev_path) + "/device/max_link_width") >> lanes;
  return static_cast<unsigned>(gigatransfers * 1000) * lanes;
}

Obstacle read_pkeys(Port& port, int table_length, uint16_t partition) {
  std::vector<uint16_t> pkeys;
  for (int index = 0; index < table_length; ++index) {
    __be16 pkey = 0;
    if (ibv_query_pkey(port.context, port.number, index, &pkey) != 0) break;
    const uint16_t found = paths::partition_of(be16toh(pkey));
    if (found != 0 && (partition == 0 || found == partition)) pkeys.push_back(be16toh(pkey));
  }
  if (pkeys.empty()) return "not a member of the partition (btl_openib_pkey)";
  std::ranges::stable_partition(pkeys, [](uint16_t pkey) { return (pkey & paths::kFullMember) != 0; });
  pkeys.resize(port.address.pkeys.size());
  std::ranges::copy(pkeys, port.address.pkeys.begin());
  return {};
}

Obstacle read_infiniband_address(Port& port, const ibv_port_attr& attributes, const PortWishes& wishes) {
  if (is_in_network_namespace()) {
    return "InfiniBand connections cannot enter a network namespace; give the container the host's network";
  }
  ibv_gid gid{};
  if (ibv_query_gid(port.context, port.number, static_cast<int>(wishes.gid_index.value_or(0)), &gid) != 0 ||
      gid.global.interface_id == 0) {
    return "no GID at btl_openib_gid_index";
  }
  port.address = {{Gid::from(gid)}, 1, true};
  port.rated_megabits = adapter_megabits(*port.context->device);
  return read_pkeys(port, attributes.pkey_tbl_len, wishes.partition);
}

// We keep addresses, never table indexes: rdma_cm finds the index and the RoCE version on each host.
Obstacle read_roce_addresses(Port& port, size_t table_length, std::optional<uint64_t> gid_index) {
  std::vector<ibv_gid_entry> table(table_length);
  const ssize_t entries = ibv_query_gid_table(port.context, table.data(), table.size(), 0);
  if (entries < 0) return failure_of("ibv_query_gid_table", static_cast<int>(-entries));
  std::map<std::pair<IpKind, Gid>, uint32_t> interfaces;
  for (const ibv_gid_entry& entry : std::span(table).first(static_cast<size_t>(entries))) {
    const Gid gid = Gid::from(entry.gid);
    // Every port has a link-local GID, even one that nobody has set up.
    const bool wanted = gid_index ? entry.gid_index == *gid_index : ip_kind(gid) != IpKind::link_local;
    if (wanted && entry.port_num == port.number) interfaces[{ip_kind(gid), gid}] = entry.ndev_ifindex;
  }
  if (interfaces.empty()) return gid_index ? "no GID at btl_openib_gid_index" : "no IP address";
  for (const auto& [address, interface] : interfaces) {
    if (port.address.gid_count == kMaxGids) break;
    port.interfaces[port.address.gid_count] = interface;
    port.address.slots[port.address.gid_count++] = address.second;
  }
  port.rated_megabits = port.megabits;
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
  port.max_queue_pairs = static_cast<uint32_t>(device.max_qp);
  port.max_reads_in_flight = std::min(device.max_qp_rd_atom, device.max_qp_init_rd_atom);
  port.has_atomics = device.atomic_cap != IBV_ATOMIC_NONE;
  port.largest_transfer = std::min(attributes.max_msg_sz, uint32_t{1} << 30);
  if (attributes.link_layer == IBV_LINK_LAYER_ETHERNET) {
    return read_roce_addresses(port, static_cast<size_t>(attributes.gid_tbl_len) * device.phys_port_cnt,
                               wishes.gid_index);
  }
  return read_infiniband_address(port, attributes, wishes);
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
