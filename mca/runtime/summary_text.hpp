// The job's summary, from the figures of its ranks.
#pragma once

#include <span>
#include <string>

#include "channel/transport/counters.hpp"
#include "mca/runtime/census.hpp"
#include "posix/clock.hpp"

namespace sm_ll::mca {

struct RankFigures {
  Census census;
  Counters counters;
  Clock::duration run{};
  Clock::duration waited{};
  Clock::duration was_awaited{};  // By the ranks of its node.
  uint64_t share_bytes = 0;
  uint64_t touched_bytes = 0;
  uint64_t pool_fragments = 0;
  uint64_t rank = 0;
  uint16_t has_lane = 0;
  uint16_t is_oversubscribed = 0;
  uint16_t lacks_cma = 0;
  uint16_t is_first_of_node = 0;
};

// `ranks` is not empty. `pml` is the one that Open MPI selected.
std::string summary_text(std::span<const RankFigures> ranks, size_t job_size, const std::string& pml);

}  // namespace sm_ll::mca
