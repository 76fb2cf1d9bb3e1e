// What follows from the answers of a node's ranks: who waits for whom, and who will wait for ever.
#pragma once

#include "channel/progress/node_status.hpp"

namespace sm_ll {

class WaitGraph {
 public:
  explicit WaitGraph(std::vector<RankStatus> ranks);

  // Proved: the rank is stuck, and so are all who could end its wait. One in MPI_Finalize is no victim.
  bool is_deadlocked(uint32_t rank) const { return is_doomed_[rank] && !ranks_[rank].is_finalizing; }
  bool has_deadlock() const { return !name_deadlocked().empty(); }

  // These give whole lines.
  std::string describe_all() const;
  // The first few ranks of a deadlock, those on a cycle first.
  std::string describe_deadlock() const;

 private:
  std::optional<uint32_t> awaited_by(uint32_t rank) const;
  void find_doomed();
  void find_cycles();
  std::string describe(uint32_t rank) const;
  std::string describe(const std::vector<uint32_t>& cycle) const;
  std::string name_deadlocked() const;

  std::vector<RankStatus> ranks_;
  std::vector<bool> is_doomed_;
  std::vector<std::vector<uint32_t>> cycles_;
};

}  // namespace sm_ll
