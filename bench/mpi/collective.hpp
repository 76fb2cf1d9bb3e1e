// Every blocking collective behind one call, with its buffers and the result that it must give.
#pragma once

#include <span>
#include <vector>

#include "bench/mpi/buffer.hpp"
#include "bench/mpi/trial.hpp"

namespace sm_ll::bench {

// The arguments of a collective on blocks of `count` doubles, one block per rank.
struct Operands {
  explicit Operands(const Trial& trial);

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
};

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
  kExscan
};

struct Collective {
  const char* name;
  Flow flow;
  void (*call)(Operands& operands, int root);

  bool rooted() const { return flow <= Flow::kReduce; }
  // Whether this rank holds the right result of a call with that root. Wipes it.
  bool take(Operands& operands, int root) const;
};

std::span<const Collective> main_collectives();
std::span<const Collective> other_collectives();

}  // namespace sm_ll::bench
