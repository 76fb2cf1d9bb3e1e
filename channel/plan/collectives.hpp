// Every size, threshold and choice of algorithm of the collectives.
#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

namespace sm_ll {

// A rank's collective buffer: | slots | acks | counts of fall-backs | 64 units for bodies |
struct CollectiveLayout {
  size_t acks_at = 0;
  size_t fall_backs_at = 0;
  size_t bodies_at = 0;
  size_t unit_bytes = 0;
  size_t max_body = 0;  // 0 if the area is too small to use.
};

CollectiveLayout plan_collective_layout(size_t area_bytes, size_t local_ranks);

// Ranks on different nodes may differ in the last two, so the plan of several nodes uses them only for
// `group_width`.
struct CommunicatorShape {
  size_t ranks;
  bool is_on_one_node;
  bool is_oversubscribed;
  size_t max_body;
};

enum class BcastMethod { pieces, messages, scatter_allgather };

struct CollectivePlan {
  static constexpr size_t kMaxGroupWidth = 64;
  static constexpr size_t kWidthBetweenNodes = 4;
  static constexpr size_t kMaxPeersAtOnce = 256;
  static constexpr size_t kMinPiece = size_t{4} << 10;
  static constexpr size_t kMaxPiece = size_t{32} << 10;
  // How long a writer waits for its own communicator's readers to free a slot, before it sends a message.
  // Few looks mean that it was off the CPU, as they may have been.
  static constexpr std::chrono::milliseconds patience_after(size_t looks) {
    return std::chrono::milliseconds(looks < 64 ? 4 : 1);
  }
  // It then waits again after so many, and four times as many each time in vain. A reader that was only off
  // the CPU would otherwise never catch up, since messages cost it more than slots.
  static constexpr size_t kFirstFallBacks = 64;
  // Where no limit on unexpected data holds a writer back, it has its reader confirm each window. It runs
  // ahead by a few, and by four times as many after each stall.
  static constexpr size_t kWindowBytes = size_t{128} << 10;
  static constexpr size_t kMinMessageWeight = size_t{2} << 10;
  static constexpr size_t kOpenWindows = 2;
  static constexpr std::chrono::seconds kStall{3};
  // Once a call has sent so much, the pool is full. A large message that came before its receive would then
  // be fetched and copied again, so it waits for the receive instead.
  static constexpr size_t kMaxEagerPerCall = size_t{128} << 10;
  static constexpr size_t kMaxAlwaysEager = size_t{8} << 10;
  // Working memory stays for the next call, unless so many calls have done without its size.
  static constexpr size_t kMaxKeptScratch = size_t{16} << 20;
  static constexpr size_t kCallsPerScratchReview = 512;

  CommunicatorShape shape;
  size_t group_width;    // Of the trees, within a node. A power of two.
  size_t max_exchange;   // A top group of up to so many does without a leader.
  size_t max_frame;      // The most data that an algorithm puts into one step.
  bool is_flat;          // Gather, scatter, allgather and alltoall read straight from each rank's buffer.
  size_t max_bundled;    // Else, a block of gather or scatter that travels along the tree,
  size_t max_forwarded;  // and a block of alltoall that goes by Bruck's algorithm.
  size_t bruck_radix;
  size_t max_tree_reduction;        // Larger data is split among the ranks,
  size_t segment_bytes;             // so much at a time.
  size_t max_whole_reduce_scatter;  // Up to here it is an allreduce.
  size_t scan_radix;
  size_t max_doubling_scan;  // Larger data goes from each rank to the next.

  // For data that flows one way, so that reading overlaps writing.
  size_t piece_for(size_t bytes) const {
    if (!shape.is_on_one_node || shape.is_oversubscribed) return max_frame;
    return std::min(bytes < 4 * kMinPiece ? kMinPiece : std::min(std::bit_floor(bytes / 4), kMaxPiece),
                    max_frame);
  }
  // For more than one frame.
  BcastMethod bcast_method(size_t bytes) const;
};

CollectivePlan plan_collectives(const CommunicatorShape& shape);

// Lines of "name: value" for sm_ll-info, on a communicator of all the node's ranks.
std::vector<std::string> describe_collectives(size_t local_ranks, size_t area_bytes, bool is_oversubscribed);

}  // namespace sm_ll
