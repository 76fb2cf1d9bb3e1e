#pragma once

#include "routing/opensm/headers.hpp"
#include "routing/tables.hpp"
#include "routing/turn_order.hpp"

namespace sm_ll::routing {

std::vector<osm_switch_t*> all_switches(const osm_subn_t& subnet);

// OpenSM's subnet in the library's terms. The caller holds OpenSM's lock.
class Subnet {
 public:
  explicit Subnet(osm_subn_t& subnet);

  const Fabric& fabric() const { return fabric_; }
  Tables current_tables() const;

  void install_tables(const Tables& tables);

  // OpenSM builds multicast trees by following hop counts. These describe the turn order's spanning
  // tree alone, so that multicast cannot close a credit loop with the unicast routes.
  void install_multicast_hops(const TurnOrder& order);

 private:
  Fabric fabric_;
  std::vector<osm_switch_t*> switches_;  // By SwitchId.
  std::vector<osm_switch_t*> left_out_;
};

}  // namespace sm_ll::routing
