#pragma once

#include <optional>

#include "routing/choices.hpp"

namespace sm_ll::routing {

// A host and the number that picks its home ports. Without one, all its routes are placed by load.
struct NumberedHost {
  const Host* host;
  std::optional<std::uint32_t> number;
};

// In tree order.
using Numbering = std::vector<NumberedHost>;

// 0, 1, 2, ... which is optimal for shifts.
Numbering number_hosts(const Fabric& fabric, const Ranks& ranks);

// Counting afresh after one host has left would move every later host's routes. This reads each compute
// host's number back from the tables in use, and gives the rest of them the gaps.
Numbering recover_numbers(const Fabric& fabric, const Ranks& ranks, const Choices& choices,
                          const Tables& current);

}  // namespace sm_ll::routing
