// Finds this host's RDMA ports.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "btl_openib/port_choice.hpp"

namespace sm_ll::openib {

struct PortWishes {
  PortList include;
  PortList exclude;
  uint16_t partition = 0;  // 0 allows all of the port's
  std::optional<uint64_t> gid_index;
};

// Of a P_Key in decimal or hexadecimal. Empty if the text is none.
std::optional<uint16_t> partition_in(const std::string& text);

struct PortSurvey {
  std::vector<Port> usable;
  std::string obstacles;  // why the other ports, or all, cannot be used
};

// The contexts are librdmacm's own, which stay open for the life of the process.
PortSurvey survey_ports(const PortWishes& wishes);

// Sets each port's nearness to the CPUs that this process is bound to.
void measure_nearness(hwloc_topology_t topology, std::span<Port> ports);

}  // namespace sm_ll::openib
