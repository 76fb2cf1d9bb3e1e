// What a rank counts for the job's summary. The counting is put in front of Open MPI's tables only when the
// summary is wanted, so it costs other jobs nothing.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace sm_ll::mca {

// Each with its blocking and its non-blocking call.
// clang-format off
#define SM_LL_COLLECTIVES(DO) \
  DO(allgather) DO(allgatherv) DO(allreduce) DO(alltoall) DO(alltoallv) DO(alltoallw) DO(barrier) DO(bcast) \
  DO(exscan) DO(gather) DO(gatherv) DO(reduce) DO(reduce_scatter) DO(reduce_scatter_block) DO(scan) \
  DO(scatter) DO(scatterv) DO(neighbor_allgather) DO(neighbor_allgatherv) DO(neighbor_alltoall) \
  DO(neighbor_alltoallv) DO(neighbor_alltoallw)
// clang-format on

struct Census {
  enum Path : uint8_t { kOurs, kPastUs, kOffNode, kPaths };
  static constexpr std::array<uint64_t, 5> kLargestOfClass{64, 4 << 10, 64 << 10, 1 << 20, UINT64_MAX};
  static constexpr std::array<std::string_view, 5> kWindowComponents{"sm", "rdma", "ucx", "pt2pt", "other"};
#define SM_LL_NAMES(name) #name, "i" #name,
  static constexpr std::array kCollectives{SM_LL_COLLECTIVES(SM_LL_NAMES)};
#undef SM_LL_NAMES

  struct Traffic {
    uint64_t messages = 0;
    uint64_t bytes = 0;
  };
  struct OneSided {
    uint64_t calls = 0;
    uint64_t through_us = 0;
  };

  std::array<std::array<Traffic, kPaths>, kLargestOfClass.size()> sent{};
  std::array<OneSided, kWindowComponents.size()> one_sided{};
  std::array<uint64_t, kCollectives.size()> stock_collectives{};
};

inline Census census;

// Relaxed: only sums.
inline void add_to(uint64_t& count, uint64_t amount = 1) {
  std::atomic_ref(count).fetch_add(amount, std::memory_order_relaxed);
}
inline uint64_t peek(uint64_t& counter) { return std::atomic_ref(counter).load(std::memory_order_relaxed); }

// Call these once the node has joined and the lane is in place, and before any communicator has collectives.
void count_sends();
void count_one_sided_calls();
void count_stock_collectives();

}  // namespace sm_ll::mca
