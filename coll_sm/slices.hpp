// Large data, split among the ranks. At each level of a tree the ranks of a group hold one slice each of the
// whole vector, so a rank trades with a few ranks of each other member, and each level moves less than the
// one below it. The ranks have agreed on the sizes.
#pragma once

#include "coll_sm/reducer.hpp"

namespace sm_ll::coll {

// Where each rank's block lies in a packed vector of all.
class BlockBounds {
 public:
  template <class BytesOf>
  BlockBounds(Operation& op, BytesOf&& bytes_of)
      : ranks_(op.team().size()), memory_(op.take(sizeof(size_t) * (op.team().plan.shape.ranks + 1))) {
    auto* bounds = reinterpret_cast<size_t*>(memory_.get());
    bounds[0] = 0;
    for (int rank = 0; rank < ranks_; ++rank) {
      bounds[rank + 1] = bounds[rank] + bytes_of(rank);
      digest_ = (digest_ ^ bounds[rank + 1]) * 0x100000001b3;
    }
  }

  const size_t* data() const { return reinterpret_cast<const size_t*>(memory_.get()); }
  Range of(int rank) const { return {data()[rank], data()[rank + 1]}; }
  size_t total() const { return data()[ranks_]; }
  uint64_t digest() const { return digest_; }

 private:
  int ranks_;
  Scratch::Buffer memory_;
  uint64_t digest_ = 0;
};

struct Slices {
  const Tree& tree;
  size_t elements;
  size_t element_bytes;
  // Where each rank's slice in the top group begins and the last one ends, in bytes. Null for equal slices.
  const size_t* top_bounds = nullptr;
  int source = MPI_PROC_NULL;  // A rank that has the whole vector, and receives none of it.

  // In bytes.
  Range of(size_t place, Range holders) const;
  Range final_of(int rank) const { return of(tree.place_of(rank), {0, tree.size()}); }
};

// Leaves this rank's final slice of the result at `slice`, which may lie in `own` at its own offset.
Task reduce_to_slices(Operation& op, const Slices& slices, Reducer& reducer, const std::byte* own,
                      std::byte* slice);
// Puts each rank's final slice of the root's vector into its own.
Task scatter_slices(Operation& op, const Slices& slices, std::byte* vector, int root);
// The reverse, for one root or kEveryRank.
Task gather_slices(Operation& op, const Slices& slices, std::byte* vector, int root);

}  // namespace sm_ll::coll
