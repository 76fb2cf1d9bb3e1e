// Runs one collective and compares its result with that of a sequential model.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <string>

#include "tests/mpi/harness/payload.hpp"
#include "tests/mpi/models/collective_modes.hpp"

namespace sm_ll::mpi_test {

enum class Collective {
  kBarrier,
  kBcast,
  kGather,
  kGatherv,
  kScatter,
  kScatterv,
  kAllgather,
  kAllgatherv,
  kAlltoall,
  kAlltoallv,
  kAlltoallw,
  kReduce,
  kAllreduce,
  kReduceScatterBlock,
  kReduceScatter,
  kScan,
  kExscan,
  // These make a topology of their own, which follows from the key.
  kNeighborAllgather,
  kNeighborAllgatherv,
  kNeighborAlltoall,
  kNeighborAlltoallv,
  kNeighborAlltoallw,
};
inline constexpr int kCollectives = static_cast<int>(Collective::kNeighborAlltoallw) + 1;

enum class Operation { kSum, kMax, kXor, kUserSum, kUserNonCommutative };
inline constexpr int kOperations = static_cast<int>(Operation::kUserNonCommutative) + 1;

// The same on all ranks. The data, the counts of a "v" collective and the datatypes all follow from `key`.
struct CollectiveCall {
  Collective kind = Collective::kBarrier;
  int count = 0;  // of 32-bit elements per block; the most, where counts vary
  int root = 0;
  bool in_place = false;
  bool derived_types = false;
  Operation operation = Operation::kSum;
  uint64_t key = 0;
  Mode mode = Mode::kBlocking;
};

// False in a job that leaves the collectives to Open MPI, whose faults the tests then avoid.
bool has_our_collectives();

CollectiveCall random_call(Random& random, int ranks);
void run_checked(const CollectiveCall& call, MPI_Comm comm);

// `calls` random calls on `parent` and on communicators that are made from it and freed along the way.
void run_random_collectives(uint64_t key, int calls, MPI_Comm parent);

}  // namespace sm_ll::mpi_test
