// Where this process runs, according to hwloc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace sm_ll::mca {

// Each is hwloc's logical index, or -1 unless the process is bound within one.
struct Placement {
  int32_t cache = -1;  // The last level.
  int32_t numa_node = -1;
  int32_t socket = -1;
};

Placement own_placement();

// The value of mpi_yield_when_idle, if the user has set it.
std::optional<bool> chosen_yield_when_idle();

// Asks that pages which do not exist yet be taken from that NUMA node, as long as it has any.
void prefer_numa_node(std::span<std::byte> memory, int32_t numa_node);

}  // namespace sm_ll::mca
