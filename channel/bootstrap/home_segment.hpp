// Makes the segment of a job's ranks on one node, or gets it from the rank that does.
#pragma once

#include <functional>
#include <memory>

#include "channel/bootstrap/handoff.hpp"
#include "channel/transport/segment_view.hpp"

namespace sm_ll {

// Those of the first rank hold for the node.
struct NodeSettings {
  size_t bytes_per_rank = 0;  // 0: the default budget.
  uint32_t boxes = kDefaultBoxes;
  std::optional<bool> is_oversubscribed;  // If the user has said.
  std::optional<MadeUpNode> made_up_node = MadeUpNode::from_environment();
  std::string folder;  // See Handoff.
  // Asks that memory which has no pages yet gets them from that NUMA node.
  std::function<void(std::span<std::byte>, int32_t numa_node)> place;
};

// All of the job's ranks on the node call this, with the same records. It returns with our share reserved.
std::unique_ptr<SegmentView> open_home_segment(std::span<const ModexRecord> ranks, uint32_t self,
                                               const NodeSettings& settings, Handoff& handoff,
                                               Counters& counters);

}  // namespace sm_ll
