// What the plan needs to know of the hardware, and the made-up nodes that tests put in its place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace sm_ll {

enum class Vendor : uint8_t { amd, intel, arm };

struct Processor {
  Vendor vendor = Vendor::intel;
  uint32_t page_bytes = 4096;
};

// The one place that asks who made the processor.
Processor this_processor();

// Where a rank runs. Each is hwloc's logical index, or -1 unless the rank is bound within one.
struct Place {
  int32_t socket = -1;
  int32_t numa_node = -1;
  int32_t cache = -1;  // The last level.
};

// Two sockets with 8 caches each, and a core for every rank.
struct MadeUpNode {
  Processor processor;
  uint32_t cores;

  // From "amd:128", "intel:256" or "arm:128". ARM's has pages of 64 KiB. Throws if it is no such text.
  static MadeUpNode parse(std::string_view text);
  // The one that the environment variable SM_LL_MADE_UP_NODE names.
  static std::optional<MadeUpNode> from_environment();

  // Fewer ranks than cores are spread over the whole node.
  static Place place_of(uint32_t local_rank, uint32_t ranks);
};

}  // namespace sm_ll
