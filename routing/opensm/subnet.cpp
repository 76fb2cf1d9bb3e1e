#include "routing/opensm/subnet.hpp"

#include <algorithm>

#include "routing/guid_file.hpp"

namespace sm_ll::routing {
namespace {

Guid guid_of(const osm_node_t* node) { return cl_ntoh64(osm_node_get_node_guid(node)); }

// A port can still hold a LID that OpenSM did not grant, if setting it failed. The next sweep retries.
Node node_of(const osm_subn_t& subnet, const osm_physp_t* port, unsigned lmc) {
  const osm_node_t* node = port->p_node;
  const std::uint16_t lid = cl_ntoh16(osm_physp_get_base_lid(port));
  const osm_port_t* owner = osm_get_port_by_lid_ho(&subnet, lid);
  const bool granted = owner != nullptr && osm_port_get_guid(owner) == osm_physp_get_port_guid(port);
  return {guid_of(node),
          node->print_desc != nullptr ? node->print_desc : "",
          {cl_ntoh64(osm_physp_get_port_guid(port)), granted ? lid : 0U, lmc}};
}

Host host_of(const osm_subn_t& subnet, const osm_physp_t* port, Socket socket) {
  const ib_node_info_t& info = port->p_node->node_info;
  const Device device{cl_ntoh32(ib_node_info_get_vendor_id(&info)), cl_ntoh16(info.device_id)};
  const Node node = node_of(subnet, port, osm_physp_get_lmc(port));
  return {node, socket, is_aggregation_node(device, node.name)};
}

void add_switch(const osm_subn_t& subnet, osm_switch_t& device, Inventory& inventory) {
  osm_node_t* node = device.p_node;
  const osm_physp_t* own = osm_node_get_physp_ptr(node, 0);
  const unsigned lmc =
      ib_switch_info_is_enhanced_port0(&device.switch_info) != 0 ? osm_physp_get_lmc(own) : 0;
  inventory.switches.push_back({node_of(subnet, own, lmc), static_cast<PortNumber>(device.num_ports - 1)});

  for (PortNumber number = 1; number < device.num_ports; ++number) {
    osm_physp_t* near = osm_node_get_physp_ptr(node, number);
    osm_physp_t* far = near != nullptr ? osm_physp_get_remote(near) : nullptr;
    if (far == nullptr) continue;
    const Socket socket{guid_of(node), number};
    if (far->p_node->sw != nullptr) {
      if (osm_link_is_healthy(near) == 0) continue;
      inventory.cables.emplace_back(socket, Socket{guid_of(far->p_node), osm_physp_get_port_num(far)});
    } else if (osm_node_get_type(far->p_node) != IB_NODE_TYPE_SWITCH) {
      inventory.hosts.push_back(host_of(subnet, far, socket));
    }
  }
}

Inventory take_inventory(const osm_subn_t& subnet) {
  Inventory inventory;
  for (osm_switch_t* device : all_switches(subnet)) add_switch(subnet, *device, inventory);
  return inventory;
}

std::string path_or_none(const char* path) { return path != nullptr ? path : ""; }

}  // namespace

std::vector<osm_switch_t*> all_switches(const osm_subn_t& subnet) {
  std::vector<osm_switch_t*> devices;
  const cl_qmap_t* all = &subnet.sw_guid_tbl;
  for (cl_map_item_t* item = cl_qmap_head(all); item != cl_qmap_end(all); item = cl_qmap_next(item)) {
    devices.push_back(reinterpret_cast<osm_switch_t*>(item));
  }
  return devices;
}

Subnet::Subnet(osm_subn_t& subnet) : fabric_(take_inventory(subnet)) {
  apply_guid_files(fabric_, path_or_none(subnet.opt.root_guid_file), path_or_none(subnet.opt.cn_guid_file));
  for (const Switch& node : fabric_.switches()) {
    osm_switch_t* device = osm_get_switch_by_guid(&subnet, cl_hton64(node.guid));
    const Lid capacity = std::min(cl_ntoh16(device->switch_info.lin_cap), device->lft_size);
    if (fabric_.top_lid() >= capacity) {
      fail(kNoLine, "switch {} holds {} LIDs, too few for LID {}", describe(node), capacity,
           fabric_.top_lid());
    }
    switches_.push_back(device);
  }
  left_out_ = all_switches(subnet);
  std::erase_if(left_out_,
                [&](const osm_switch_t* device) { return fabric_.find_switch(guid_of(device->p_node)); });
}

Tables Subnet::current_tables() const {
  Tables tables(fabric_);
  for (Lid lid = 1; lid <= fabric_.top_lid(); ++lid) {
    std::ranges::transform(switches_, tables[lid].begin(),
                           [&](const osm_switch_t* device) { return device->lft[lid]; });
  }
  return tables;
}

void Subnet::install_tables(const Tables& tables) {
  for (Lid lid = 1; lid <= fabric_.top_lid(); ++lid) {
    for (SwitchId at = 0; at < switches_.size(); ++at) switches_[at]->new_lft[lid] = tables[lid][at];
  }
  // Hosts behind a booting switch can still reach each other.
  for (osm_switch_t* device : left_out_) std::copy_n(device->lft, device->lft_size, device->new_lft);
}

void Subnet::install_multicast_hops(const TurnOrder& order) {
  std::vector<std::vector<LinkId>> tree(switches_.size());
  for (SwitchId at = 0; at < switches_.size(); ++at) {
    if (at == order.anchor()) continue;
    const LinkId link = order.towards_anchor(at);
    tree[at].push_back(link);
    tree[fabric_.peer(link)].push_back(fabric_.reverse(link));
  }

  struct Step {
    SwitchId at;
    SwitchId from;
    PortNumber first_port;
    unsigned hops;
  };
  std::vector<Step> pending;
  for (SwitchId source = 0; source < switches_.size(); ++source) {
    for (pending = {{source, kNoSwitch, 0, 0}}; !pending.empty();) {
      const Step step = pending.back();
      pending.pop_back();
      const auto lid = static_cast<std::uint16_t>(fabric_.switches()[step.at].address.lid);
      const auto hops = static_cast<std::uint8_t>(std::min<unsigned>(step.hops, OSM_NO_PATH - 1));
      if (osm_switch_set_hops(switches_[source], lid, step.first_port, hops) != CL_SUCCESS) {
        fail(kNoLine, "OpenSM could not store the hop counts of switch {}",
             describe(fabric_.switches()[source]));
      }
      for (const LinkId link : tree[step.at]) {
        if (fabric_.peer(link) == step.from) continue;
        pending.push_back({fabric_.peer(link), step.at,
                           step.at == source ? fabric_.port(link) : step.first_port, step.hops + 1});
      }
    }
  }
}

}  // namespace sm_ll::routing
