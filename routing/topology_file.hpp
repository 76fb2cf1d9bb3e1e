#pragma once

#include <iosfwd>

#include "routing/fabric.hpp"

namespace sm_ll::routing {

inline constexpr std::size_t kMaxNodes = 65'536;
inline constexpr std::uint64_t kMaxTopologyMib = 256;

// Reads the output of ibnetdiscover. That lists each cable from both ends, and the two must agree,
// which is how a cut-off file shows.
Fabric read_topology(std::istream& stream);

}  // namespace sm_ll::routing
