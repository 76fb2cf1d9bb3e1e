// Data that does not suit the board. Large blocks go straight from rank to rank, by the best rendezvous copy
// for each pair; the rest is left to Open MPI's algorithms.
#pragma once

#include "coll_sm/blocks.hpp"
#include "coll_sm/module.hpp"

namespace sm_ll::coll {

// The arguments of gather, scatter and allgather.
struct Collection {
  mca::TypedBuffer own;  // If in place, this rank's block of `all`.
  Blocks all;            // Only at the root.
  bool is_in_place;
  int root;
};

struct Transposition {
  Blocks outgoing;  // If in place, the same as incoming.
  Blocks incoming;
  bool is_in_place;
};

void bcast_by_messages(Module& module, const mca::TypedBuffer& buffer, int root);
void gather_by_messages(Module& module, const Collection& call);
void scatter_by_messages(Module& module, const Collection& call);
void allgather_by_messages(Module& module, const Collection& call);
void alltoall_by_messages(Module& module, const Transposition& call);

}  // namespace sm_ll::coll
