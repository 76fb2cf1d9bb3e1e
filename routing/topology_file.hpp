#pragma once

#include <iosfwd>

#include "routing/fabric.hpp"

namespace sm_ll::routing {

inline constexpr std::uint64_t kMaxTopologyMib = 256;

// Reads the output of ibnetdiscover, with or without -g, -p and -s.
Fabric read_topology(std::istream& stream);

}  // namespace sm_ll::routing
