// GIDs and P_Keys as operators type and read them.
#pragma once

#include <string>

#include "paths/record.hpp"

namespace sm_ll::paths {

// An IPv6 address, 32 hexadecimal digits, or a port GUID, which gets a prefix of zero.
// Both throw std::invalid_argument.
Gid parse_gid(const std::string& text);
std::uint16_t parse_pkey(const std::string& text);

std::string to_text(const Gid& gid);

}  // namespace sm_ll::paths
