// Asks the kernel and the subnet administrator what a port can reach.
#pragma once

#include <string>

#include "btl_openib/port_choice.hpp"

namespace sm_ll::openib {

// Whether the routing tables lead there through that network interface. True if they cannot be read.
bool has_ip_route(uint32_t interface, const Gid& source, const Gid& destination);

// Whether two ports of this host are known to be on one fabric. Separate InfiniBand fabrics often keep the
// default subnet prefix, so this may ask for a path between the two.
bool share_a_fabric(const Port& one, const Port& other, const std::string& paths_directory);

}  // namespace sm_ll::openib
