// Finds out where a communicator's ranks are, from what this process knows already.
#pragma once

#include <mutex>

#include "coll_sm/team.hpp"
#include "mca/runtime/runtime.hpp"

namespace sm_ll::coll {

class Directory {
 public:
  explicit Directory(mca::Runtime& runtime);

  // Of an intercommunicator, the remote group, as if each rank had a node to itself. Any thread may call it.
  Roster roster_of(ompi_communicator_t& communicator);

 private:
  bool find_node_leaders(ompi_group_t* group, std::vector<int>& leaders);

  mca::Runtime& runtime_;
  std::vector<Domains> places_;
  std::mutex mutex_;
  std::vector<std::optional<uint32_t>> node_ids_;  // By rank in the job.
};

}  // namespace sm_ll::coll
