// A cache on every node of a fabric, and one SA for them all, on simulated time.
#pragma once

#include <deque>

#include "bench/paths/simulated_node.hpp"

namespace sm_ll::paths {

class SimulatedFabric {
 public:
  enum class Pattern : std::uint8_t { kRing, kAllToAll };

  // What one phase cost, until every rank had its answers and every cache was idle.
  struct Cost {
    Duration time{};
    SharedSa::Load sa;
    std::size_t packets = 0;
    std::size_t fallbacks = 0;  // pairs of nodes for which some rank was sent to rdma_cm
  };

  static constexpr std::uint16_t kPartition = 0x8001;  // all nodes are in it, as in the default one

  SimulatedFabric(std::size_t nodes, Duration table_time);

  // Each begins on all nodes at the same moment.
  Cost start_daemons();
  Cost run_job(Pattern pattern, std::size_t ranks_per_node, std::uint16_t pkey = kDefaultPkey);
  Cost restart_sm();  // which gives every node another LID
  Cost idle_for(Duration time);

  // The pairs of nodes whose record is cached and has the right LID.
  std::size_t true_records(std::uint16_t pkey = kDefaultPkey) const;

 private:
  // Lets a node's ranks act. Returns whether any still waits.
  using Ranks = std::function<bool(std::size_t host)>;

  Cost run(const Ranks& ranks, Duration min_time = {});

  SharedSa sa_;
  std::deque<SimulatedNode> nodes_;
};

}  // namespace sm_ll::paths
