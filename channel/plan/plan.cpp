#include "channel/plan/plan.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "queues/fast_box.hpp"

namespace sm_ll {
namespace {

using namespace std::chrono_literals;

constexpr size_t kKiB = 1024;
constexpr size_t kMaxBlockBytes = 32 * kKiB;
// Room for as many sends to one peer as stock has, and for four to every peer.
constexpr size_t kBaseFragments = 704;
constexpr size_t kFragmentsPerPeer = 2;
// Holdings and sequence numbers have 16 bits.
constexpr size_t kMaxOfAKind = 16384;

size_t default_bytes_per_rank(uint32_t ranks) {
  constexpr uint32_t kRanksCovered = 256;
  const size_t more_peers = ranks - std::min(ranks, kRanksCovered);
  return 448 * kKiB + round_up(more_peers * kFragmentsPerPeer * sizeof(Fragment), 64 * kKiB);
}

std::string in_kib(size_t bytes) { return std::to_string((bytes + kKiB / 2) / kKiB) + " KiB"; }

}  // namespace

Plan::Plan(const PlanInputs& its_inputs, std::vector<Place> its_places)
    : inputs(its_inputs), places(std::move(its_places)) {
  if (inputs.ranks > kMaxLocalRanks) {
    throw std::runtime_error(std::to_string(inputs.ranks) + " ranks share this node; the limit is " +
                             std::to_string(kMaxLocalRanks) + ".");
  }
  places.resize(inputs.ranks);
  bytes_per_rank =
      inputs.bytes_per_rank != 0 ? inputs.bytes_per_rank : default_bytes_per_rank(inputs.sized_for);
  divide_share();

  // Where boxes are scarce, start-up traffic must not take them from the pairs that will be busy.
  sends_before_box = boxes + 1 >= inputs.sized_for ? 1 : 16;
  sends_between_box_reviews = std::max(256U, 2 * inputs.sized_for);

  max_eager_bytes = std::min(64 * kKiB, pool.blocks / 2 * pool.block_bytes);
  max_asked_bytes = std::min(8 * kKiB, pool.block_bytes);
  has_small_cache_domains = inputs.processor.vendor == Vendor::amd;
  always_uses_cma = inputs.is_oversubscribed;
  shares_cma_copies = spins = !inputs.is_oversubscribed;
  patience_for_room = inputs.is_oversubscribed ? 0us : 5us;
}

void Plan::divide_share() {
  const size_t peers = inputs.sized_for - 1;
  share_bytes = round_down(bytes_per_rank, inputs.processor.page_bytes);
  boxes = static_cast<uint32_t>(
      std::min({size_t{inputs.fast_boxes}, peers, share_bytes / 6 / sizeof(FastBox<>)}));
  if (inputs.has_collectives && peers > 0)
    collective_bytes = round_down(std::min(share_bytes * 3 / 14, 1024 * kKiB), kLinePair);
  pool_offset = round_up(collective_area_at(0) + collective_bytes, kMinBlockBytes);

  // By the share alone, so that a segment to another job has blocks of the same size.
  pool.block_bytes = std::clamp(std::bit_floor(share_bytes / 48), kMinBlockBytes, kMaxBlockBytes);
  size_t lines = (share_bytes - pool_offset) / kCacheLine;
  const size_t lines_per_block = pool.block_bytes / kCacheLine;
  pool.lines = std::clamp(round_down(lines / 7, LineMap::kMaxRun), LineMap::kMaxRun, kMaxOfAKind);
  lines -= pool.lines;
  // In a small budget, a fragment for every peer comes before more than two blocks.
  const size_t min_blocks = lines < 6 * lines_per_block + 2 * peers ? 2 : 6;
  const size_t fragments = std::min({std::max(kBaseFragments + kFragmentsPerPeer * peers, lines / 8),
                                     lines - min_blocks * lines_per_block, kMaxOfAKind});
  pool.blocks = std::min((lines - fragments) / lines_per_block, kMaxOfAKind);
  pool.fragments = std::min(lines - pool.blocks * lines_per_block, kMaxOfAKind);
}

size_t Plan::box_at(uint32_t rank, uint32_t box) const {
  return share_at(rank) + kMailboxBytes + box * sizeof(FastBox<>);
}

PairPlan Plan::between(uint32_t rank, uint32_t other) const {
  const Place& ours = places[rank];
  const Place& theirs = places[other];
  // A rank that is not bound within one cache is most likely under another than its peer.
  const bool shares_cache = ours.cache >= 0 && ours.cache == theirs.cache;
  // Across sockets, a rank's blocks would end up in the other socket's memory.
  return {shares_cache, rank != other && inputs.senders == inputs.ranks && ours.socket == theirs.socket};
}

std::vector<std::string> Plan::describe() const {
  const auto count = [](size_t number) { return std::to_string(number); };
  return {
      "share of a rank: " + in_kib(share_bytes),
      "fast boxes: " + count(boxes) + " of " + in_kib(sizeof(FastBox<>)) + ", for peers that got " +
          count(sends_before_box) + (sends_before_box == 1 ? " message" : " messages"),
      "pool: " + count(pool.fragments) + " fragments, " + in_kib(pool.lines * kCacheLine) +
          " for small bodies, " + count(pool.blocks) + " blocks of " + in_kib(pool.block_bytes),
      "collective area: " + in_kib(collective_bytes),
      "eager limit: " + in_kib(max_eager_bytes),
      std::string("rendezvous: ") +
          (always_uses_cma ? "CMA, since the ranks outnumber their CPUs"
                           : "a pipeline or, from " + in_kib(min_cma_bytes) + ", CMA if it is faster"),
      std::string("copies: ") + (has_small_cache_domains ? "own loops, with the distance of a peer measured"
                                                         : "the C library's, with distances from hwloc"),
      std::string("waiting: ") + (spins ? "spin, then yield, then nap" : "yield, then nap"),
  };
}

}  // namespace sm_ll
