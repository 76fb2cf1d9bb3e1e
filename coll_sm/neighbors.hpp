// The neighbour collectives: one message for each edge of the topology.
#pragma once

#include <vector>

#include "coll_sm/operation.hpp"

namespace sm_ll::coll {

struct Neighbors {
  explicit Neighbors(ompi_communicator_t* communicator);

  std::vector<int> sources;
  std::vector<int> destinations;
  bool is_cartesian = false;
};

Task neighbor_allgather(Operation& op, const Call& call);
Task neighbor_alltoall(Operation& op, const Call& call);

}  // namespace sm_ll::coll
