#include "btl_openib/port.hpp"

#include <hwloc/openfabrics-verbs.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <stdexcept>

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

uint16_t find_pkey(const Port& port, int table_length, uint16_t partition) {
  for (int index = 0; index < table_length; ++index) {
    __be16 pkey = 0;
    check(ibv_query_pkey(port.context, port.number, index, &pkey), "ibv_query_pkey");
    const uint16_t found = paths::partition_of(be16toh(pkey));
    if (found != 0 && (partition == 0 || found == partition)) return be16toh(pkey);
  }
  throw std::runtime_error("not a member of the partition (btl_openib_pkey)");
}

void read_infiniband_address(Port& port, const ibv_port_attr& attributes, uint16_t partition) {
  ibv_gid gid{};
  check(ibv_query_gid(port.context, port.number, 0, &gid), "ibv_query_gid");
  port.address = {{Gid::from(gid)}, 1, true, find_pkey(port, attributes.pkey_tbl_len, partition)};
}

// We keep addresses, never table indexes: rdma_cm finds the index and the RoCE version on each host.
void read_roce_addresses(Port& port, const ibv_port_attr& attributes, size_t ports_of_device) {
  std::vector<ibv_gid_entry> table(static_cast<size_t>(attributes.gid_tbl_len) * ports_of_device);
  const ssize_t entries = ibv_query_gid_table(port.context, table.data(), table.size(), 0);
  check(entries < 0 ? static_cast<int>(-entries) : 0, "ibv_query_gid_table");
  std::vector<Gid> gids;
  for (const ibv_gid_entry& entry : std::span(table).first(static_cast<size_t>(entries))) {
    const Gid gid = Gid::from(entry.gid);
    if (entry.port_num != port.number || std::ranges::count(gids, gid) != 0) continue;
    if (gids.empty()) port.interface_index = entry.ndev_ifindex;
    gids.push_back(gid);
  }
  if (gids.empty()) throw std::runtime_error("no IP address");
  std::ranges::sort(gids, {}, [](const Gid& gid) { return std::pair(ip_kind(gid), gid); });
  port.address.gid_count = static_cast<uint8_t>(std::min(gids.size(), port.address.slots.size()));
  std::copy_n(gids.begin(), port.address.gid_count, port.address.slots.begin());
}

void describe(Port& port, const ibv_device_attr& device, const PortWishes& wishes) {
  if (!wishes.include.empty() && !wishes.include.contains(port)) {
    throw std::runtime_error("not in btl_openib_if_include");
  }
  if (wishes.exclude.contains(port)) throw std::runtime_error("in btl_openib_if_exclude");
  if (port.context->device->transport_type != IBV_TRANSPORT_IB || device.max_srq == 0) {
    throw std::runtime_error("neither InfiniBand nor RoCE with shared receive queues");
  }
  ibv_port_attr attributes{};
  check(ibv_query_port(port.context, port.number, &attributes), "ibv_query_port");
  if (attributes.state != IBV_PORT_ACTIVE) {
    throw std::runtime_error(std::string("its state is ") + ibv_port_state_str(attributes.state) +
                             "; check the cable and, on InfiniBand, the subnet manager");
  }
  port.megabits = megabits(attributes);
  port.largest_transfer = std::min(attributes.max_msg_sz, uint32_t{1} << 30);
  if (attributes.link_layer == IBV_LINK_LAYER_ETHERNET) {
    read_roce_addresses(port, attributes, device.phys_port_cnt);
  } else {
    read_infiniband_address(port, attributes, wishes.partition);
  }
}

void note_obstacle(PortSurvey& survey, const std::string& text) {
  survey.obstacles += (survey.obstacles.empty() ? "" : ". ") + text;
}

void survey_device(ibv_context* context, const PortWishes& wishes, PortSurvey& survey) {
  ibv_device_attr device{};
  check(ibv_query_device(context, &device), "ibv_query_device");
  for (unsigned number = 1; number <= device.phys_port_cnt; ++number) {
    Port port;
    port.context = context;
    port.device = ibv_get_device_name(context->device);
    port.number = static_cast<uint8_t>(number);
    try {
      describe(port, device, wishes);
      survey.usable.push_back(port);
    } catch (const std::runtime_error& error) {
      note_obstacle(survey, port.name() + ": " + error.what());
    }
  }
}

}  // namespace

std::optional<uint16_t> partition_in(const std::string& text) {
  char* rest = nullptr;
  const unsigned long key = std::strtoul(text.c_str(), &rest, 0);
  if (*rest != '\0' || key > UINT16_MAX) return std::nullopt;
  return paths::partition_of(static_cast<uint16_t>(key));
}

PortSurvey survey_ports(const PortWishes& wishes) {
  PortSurvey survey;
  try {
    int count = 0;
    ibv_free_device_list(made(ibv_get_device_list(&count), "ibv_get_device_list"));
    check(count == 0 ? ENODEV : 0, "ibv_get_device_list");
    // Before Linux 5.12, fork took registered pages away from the parent.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
    ibv_context** contexts = made(rdma_get_devices(&count), "rdma_get_devices");
    for (ibv_context* context : std::span(contexts, static_cast<size_t>(count))) {
      survey_device(context, wishes, survey);
    }
    rdma_free_devices(contexts);
    check(count == 0 ? ENODEV : 0, "rdma_get_devices");
  } catch (const std::system_error& error) {
    note_obstacle(survey,
                  std::string(error.what()) +
                      "; load the device's driver, ib_uverbs and rdma_ucm, install its verbs provider, "
                      "and allow access to /dev/infiniband");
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
