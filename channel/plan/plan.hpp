// Every size, threshold and choice of path for messages, as a pure function of the ranks' places, the
// processor and the parameters. All ranks of a node make the same plan from the same inputs.
//
//   segment  | share 0 | share 1 | ... |
//   share    | mailbox | fast boxes | collective area | pool: blocks, lines, fragments |
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "allocator/pool.hpp"
#include "channel/plan/machine.hpp"

namespace sm_ll {

inline constexpr size_t kMinBytesPerRank = size_t{64} << 10;
inline constexpr size_t kMaxBytesPerRank = size_t{1} << 30;
inline constexpr uint32_t kDefaultBoxes = 32;
inline constexpr uint32_t kMaxBoxes = 64;
inline constexpr uint32_t kMaxLocalRanks = 4096;
inline constexpr size_t kMailboxBytes = 2816;
// Stock's eager limit, which programs rely on. Every plan's blocks are at least this large, and so aligned.
inline constexpr size_t kMinBlockBytes = 4096;

// The first rank of a node sends these to the others.
struct PlanInputs {
  uint32_t ranks = 1;
  uint32_t senders = ranks;    // The first so many ranks have a share; the others only a mailbox.
  uint32_t sized_for = ranks;  // More than `ranks` on a made-up node that is not full.
  bool is_oversubscribed = false;
  bool has_collectives = true;
  Processor processor{};
  uint32_t fast_boxes = kDefaultBoxes;
  uint64_t bytes_per_rank = 0;  // 0: the default.
};

// What holds between two ranks.
struct PairPlan {
  bool shares_cache;
  bool swaps_blocks;  // A reader keeps the sender's block and returns one of its own.
};

struct Plan {
  // Throws if there are too many ranks. `its_places` is by local rank, or empty if they are not known.
  explicit Plan(const PlanInputs& its_inputs, std::vector<Place> its_places = {});

  PairPlan between(uint32_t rank, uint32_t other) const;

  size_t share_at(uint32_t rank) const { return rank * share_bytes; }
  size_t mailbox_at(uint32_t rank) const {
    return rank < inputs.senders ? share_at(rank)
                                 : share_at(inputs.senders) + (rank - inputs.senders) * kMailboxBytes;
  }
  size_t box_at(uint32_t rank, uint32_t box) const;
  size_t collective_area_at(uint32_t rank) const { return box_at(rank, boxes); }
  size_t pool_at(uint32_t rank) const { return share_at(rank) + pool_offset; }
  size_t total_bytes() const { return mailbox_at(inputs.ranks); }

  // Data of so many bytes goes in pieces of this size, all alike.
  size_t piece_bytes(size_t bytes) const {
    const size_t pieces = (bytes + pool.block_bytes - 1) / pool.block_bytes;
    return pieces <= 1 ? bytes : round_up((bytes + pieces - 1) / pieces, kCacheLine);
  }

  // One line for each choice, as "name: value".
  std::vector<std::string> describe() const;

  PlanInputs inputs;
  std::vector<Place> places;

  // Memory.
  size_t bytes_per_rank = 0;
  size_t share_bytes = 0;
  uint32_t boxes = 0;  // That a rank writes.
  size_t collective_bytes = 0;
  size_t pool_offset = 0;
  PoolSizes pool;

  // Fast boxes.
  uint16_t sends_before_box = 0;
  uint32_t sends_between_box_reviews = 0;

  // A body between these two takes a block while those are plenty, and else lines.
  size_t min_bytes_for_block = 512;
  size_t max_bytes_for_lines = 1024;

  // Protocols.
  size_t max_eager_bytes = 0;
  size_t max_rts_data_bytes = 1024;        // A synchronous send this small takes its data along.
  size_t max_copied_bytes = 512 << 10;     // Of all small sends that found no room and were copied aside.
  size_t min_cma_bytes = 16 << 10;         // Below it, the system call costs more than a second copy.
  size_t min_bytes_past_cache = 12 << 20;  // A message this large would not stay in the receiver's cache.
  size_t max_asked_bytes = 0;              // A put or get this small is first offered to its target.

  bool always_uses_cma = false;    // Its sender is probably not running: a pipeline would cost switches.
  bool shares_cma_copies = false;  // With a peer that is in MPI.

  // A few cores share each L3 cache, and a line from another L3 is as slow as memory. Ranks then copy with
  // their own loops, hand lines back, and measure how far their peers are.
  bool has_small_cache_domains = false;

  // Waiting.
  bool spins = false;  // Before it yields.
  // For room. A switch costs less than a system call for each small message, and more than one for a large
  // one.
  size_t max_bytes_worth_a_yield = kMinBlockBytes;
  std::chrono::nanoseconds patience_for_room{0};            // Before a send takes a slower path.
  std::chrono::nanoseconds patience_for_target{3000};       // Twice the system call that it would save.
  std::chrono::nanoseconds patience_for_pipeline{100'000};  // Before either side finishes alone, by CMA.

 private:
  void divide_share();
};

}  // namespace sm_ll
