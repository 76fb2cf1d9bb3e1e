// Every collective behind one call, with its buffers and the result that it must give.
#pragma once

#include <span>
#include <vector>

#include "bench/mpi/buffer.hpp"
#include "bench/mpi/trial.hpp"

namespace sm_ll::bench {

// Who receives what. This decides the expected result, and which rank can fall behind.
enum class Flow {
  kBroadcast,
  kScatter,
  kGather,
  kReduce,
  kAllgather,
  kAllreduce,
  kAlltoall,
  kReduceScatter,
  kScan,
  kExscan,
  kNeighborAllgather,
  kNeighborAlltoall
};

// The arguments of a collective on blocks of `count` doubles, one block per rank.
struct Operands {
  // Collective, for the neighbour collectives need a communicator of their own.
  Operands(const Trial& trial, Flow flow);
  Operands(const Operands&) = delete;
  Operands& operator=(const Operands&) = delete;
  ~Operands();

  MPI_Comm comm;
  int rank;
  int ranks;
  int count;
  Buffer out_buffer;
  Buffer in_buffer;
  double* out;
  double* in;
  std::vector<int> counts;
  std::vector<int> offsets;
  std::vector<int> byte_offsets;
  std::vector<MPI_Datatype> types;
  std::vector<int> sources;  // of a neighbour collective
  MPI_Request request = MPI_REQUEST_NULL;
};

struct Collective {
  const char* name;
  Flow flow;
  void (*start)(Operands& operands, int root);

  void call(Operands& operands, int root) const {
    start(operands, root);
    if (operands.request != MPI_REQUEST_NULL) MPI_Wait(&operands.request, MPI_STATUS_IGNORE);
  }
  bool rooted() const { return flow <= Flow::kReduce; }
  // Whether this rank holds the right result of a call with that root. Wipes it.
  bool take(Operands& operands, int root) const;
};

std::span<const Collective> main_collectives();
std::span<const Collective> other_collectives();

}  // namespace sm_ll::bench
