// Working memory for one collective. It belongs to the thread, so idle communicators hold none.
#pragma once

#include <cstddef>
#include <vector>

namespace sm_ll::coll {

// A numbered set of buffers, each kept at the largest size asked for.
class Buffers {
 public:
  std::byte* get(size_t index, size_t bytes) {
    if (buffers_.size() <= index) buffers_.resize(index + 1);
    if (buffers_[index].size() < bytes) buffers_[index].resize(bytes);
    return buffers_[index].data();
  }

 private:
  std::vector<std::vector<std::byte>> buffers_;
};

struct Scratch {
  Buffers messages;  // Of the current step.
  Buffers blocks;    // Those of all ranks, in the tree's order.
  Buffers levels;    // A leader's result at each level of the tree.
  Buffers pairs;     // Within one pairwise reduction.
  Buffers operands;  // For Open MPI's operations.
};

inline Scratch& scratch() {
  thread_local Scratch own;
  return own;
}

}  // namespace sm_ll::coll
