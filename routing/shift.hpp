#pragma once

#include "routing/tables.hpp"

namespace sm_ll::routing {

// In shift s, host i sends to host i + s. Its congestion is the most flows that share one link.
struct ShiftCongestion {
  std::size_t shifts = 0;
  std::uint32_t worst = 0;
  double mean = 0;
};

// Tries every shift, or an even sample on a large fabric. All pairs of hosts must be reachable.
ShiftCongestion measure_shifts(const Fabric& fabric, const Tables& tables,
                               std::span<const Host* const> order);

}  // namespace sm_ll::routing
