#include "channel/plan/collectives.hpp"

#include <algorithm>
#include <cstdint>

#include "queues/collective_slot.hpp"

namespace sm_ll {
namespace {

constexpr size_t kKibibyte = 1024;
constexpr size_t kMaxReadersOfALine = 32;
constexpr size_t kMaxSegment = 4096 * kKibibyte;
constexpr size_t kFrameInAMessage = 8 * kKibibyte;  // Eager on every network.

}  // namespace

CollectiveLayout plan_collective_layout(size_t area_bytes, size_t local_ranks) {
  constexpr size_t kBodiesInFlight = 4;
  constexpr size_t kMaxUnit = 4 * kKibibyte;  // More would only push the bodies out of the L2 cache.
  CollectiveLayout layout;
  layout.acks_at = kCollectiveSlots * kCacheLine;
  layout.fall_backs_at = layout.acks_at + round_up(local_ranks * sizeof(uint64_t), kLinePair);
  layout.bodies_at = layout.fall_backs_at + round_up(local_ranks * sizeof(uint32_t), kLinePair);
  if (area_bytes < layout.bodies_at) return {};
  layout.unit_bytes =
      std::min(round_down((area_bytes - layout.bodies_at) / kCollectiveSlots, kCacheLine), kMaxUnit);
  layout.max_body = layout.unit_bytes * kCollectiveSlots / kBodiesInFlight;
  return layout;
}

CollectivePlan plan_collectives(const CommunicatorShape& shape) {
  const size_t ranks = shape.ranks;
  CollectivePlan plan{shape};
  // Without a core for each rank, each level of a tree costs a round of the scheduler.
  plan.group_width = shape.is_oversubscribed ? CollectivePlan::kMaxGroupWidth : 16;
  plan.segment_bytes = std::clamp(ranks * 64 * kKibibyte, 1024 * kKibibyte, kMaxSegment);
  plan.max_whole_reduce_scatter = ranks * 4 * kKibibyte;
  // The order of a scan's operations follows from these two, so they depend on nothing else.
  plan.scan_radix = shape.is_on_one_node ? 4 : 2;
  plan.max_doubling_scan = ranks <= 32 ? kKibibyte : 16 * kKibibyte;

  if (!shape.is_on_one_node) {
    plan.max_exchange = CollectivePlan::kWidthBetweenNodes;
    plan.max_frame = kFrameInAMessage;
    plan.max_bundled = kKibibyte;
    plan.max_forwarded = 256;
    plan.bruck_radix = 4;
    plan.max_tree_reduction = 2 * kFrameInAMessage;
    return plan;
  }

  // Each step may cost a time slice, if other ranks compute.
  if (shape.is_oversubscribed) plan.segment_bytes = kMaxSegment;
  plan.max_exchange = shape.is_oversubscribed ? 4 : 8;
  plan.max_frame = shape.max_body != 0 ? shape.max_body : kFrameInAMessage;
  plan.is_flat = shape.max_body != 0 &&
                 ranks <= (shape.is_oversubscribed ? CollectivePlan::kMaxGroupWidth : kMaxReadersOfALine);
  plan.max_bundled = plan.max_frame / ranks;
  plan.max_forwarded = 2 * plan.max_frame / ranks;
  plan.bruck_radix = 8;
  // A tree is the least work in all, but its leaders work alone and each piece waits for every rank.
  plan.max_tree_reduction = shape.is_oversubscribed ? std::min(ranks, size_t{64}) * 8 * kKibibyte
                            : ranks == 2            ? SIZE_MAX
                            : ranks <= 4            ? 32 * kKibibyte
                                                    : 8 * kKibibyte;
  return plan;
}

BcastMethod CollectivePlan::bcast_method(size_t bytes) const {
  if (shape.ranks == 2) return BcastMethod::messages;
  if (!shape.is_on_one_node) {
    return bytes <= 8 * max_frame                                       ? BcastMethod::pieces
           : bytes < std::max(256 * kKibibyte, shape.ranks * kKibibyte) ? BcastMethod::messages
                                                                        : BcastMethod::scatter_allgather;
  }
  // Each time that the buffer is full may cost a time slice, if other ranks compute.
  const bool takes_many_rounds = shape.is_oversubscribed && bytes > 16 * max_frame;
  return takes_many_rounds || shape.max_body == 0 ? BcastMethod::messages : BcastMethod::pieces;
}

std::vector<std::string> describe_collectives(size_t local_ranks, size_t area_bytes, bool is_oversubscribed) {
  const size_t max_body = plan_collective_layout(area_bytes, local_ranks).max_body;
  const CollectivePlan plan = plan_collectives({local_ranks, true, is_oversubscribed, max_body});
  const auto up_to = [](size_t bytes) { return "up to " + std::to_string(bytes) + " bytes"; };
  return {"collective steps: " + up_to(plan.max_frame) +
              (max_body != 0 ? " in shared memory" : " in messages") + ", on trees " +
              std::to_string(plan.group_width) + " wide",
          "reductions: on the tree" +
              (plan.max_tree_reduction == SIZE_MAX
                   ? ""
                   : " " + up_to(plan.max_tree_reduction) + ", then split among the ranks"),
          "gather and scatter: " +
              (plan.is_flat ? "direct" : "on the tree " + up_to(plan.max_bundled) + " a block"),
          "alltoall: " +
              (plan.is_flat ? "direct" : "by Bruck's algorithm " + up_to(plan.max_forwarded) + " a block")};
}

}  // namespace sm_ll
