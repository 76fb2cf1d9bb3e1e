#include "bench/mpi/collective.hpp"

#include <algorithm>
#include <array>
#include <exception>
#include <stdexcept>
#include <utility>

namespace sm_ll::bench {
namespace {

constexpr int kDouble = sizeof(double);

// What ranks [first, last) send at this index, summed. Whole numbers, so that any order gives the same sum.
double sent(int first, int last, int index) {
  const double ranks = last - first;
  return ranks * (index + 1.0) + ranks * (first + last - 1) / 2 * 1e9;
}

double sent(int rank, int index) { return sent(rank, rank + 1, index); }

// clang-format off
const std::array kMain{
    Collective{"bcast", Flow::kBroadcast, [](Operands& o, int root) {
      MPI_Bcast(o.rank == root ? o.out : o.in, o.count, MPI_DOUBLE, root, o.comm); }},
    Collective{"reduce", Flow::kReduce, [](Operands& o, int root) {
      MPI_Reduce(o.out, o.in, o.count, MPI_DOUBLE, MPI_SUM, root, o.comm); }},
    Collective{"allreduce", Flow::kAllreduce, [](Operands& o, int) {
      MPI_Allreduce(o.out, o.in, o.count, MPI_DOUBLE, MPI_SUM, o.comm); }},
    Collective{"gather", Flow::kGather, [](Operands& o, int root) {
      MPI_Gather(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, root, o.comm); }},
    Collective{"scatter", Flow::kScatter, [](Operands& o, int root) {
      MPI_Scatter(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, root, o.comm); }},
    Collective{"allgather", Flow::kAllgather, [](Operands& o, int) {
      MPI_Allgather(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, o.comm); }},
    Collective{"alltoall", Flow::kAlltoall, [](Operands& o, int) {
      MPI_Alltoall(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, o.comm); }},
};

const std::array kOther{
    Collective{"gatherv", Flow::kGather, [](Operands& o, int root) {
      MPI_Gatherv(o.out, o.count, MPI_DOUBLE, o.in, o.counts.data(), o.offsets.data(), MPI_DOUBLE, root,
                  o.comm); }},
    Collective{"scatterv", Flow::kScatter, [](Operands& o, int root) {
      MPI_Scatterv(o.out, o.counts.data(), o.offsets.data(), MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, root,
                   o.comm); }},
    Collective{"allgatherv", Flow::kAllgather, [](Operands& o, int) {
      MPI_Allgatherv(o.out, o.count, MPI_DOUBLE, o.in, o.counts.data(), o.offsets.data(), MPI_DOUBLE,
                     o.comm); }},
    Collective{"alltoallv", Flow::kAlltoall, [](Operands& o, int) {
      MPI_Alltoallv(o.out, o.counts.data(), o.offsets.data(), MPI_DOUBLE, o.in, o.counts.data(),
                    o.offsets.data(), MPI_DOUBLE, o.comm); }},
    Collective{"alltoallw", Flow::kAlltoall, [](Operands& o, int) {
      MPI_Alltoallw(o.out, o.counts.data(), o.byte_offsets.data(), o.types.data(), o.in, o.counts.data(),
                    o.byte_offsets.data(), o.types.data(), o.comm); }},
    Collective{"reduce_scatter", Flow::kReduceScatter, [](Operands& o, int) {
      MPI_Reduce_scatter(o.out, o.in, o.counts.data(), MPI_DOUBLE, MPI_SUM, o.comm); }},
    Collective{"reduce_scatter_block", Flow::kReduceScatter, [](Operands& o, int) {
      MPI_Reduce_scatter_block(o.out, o.in, o.count, MPI_DOUBLE, MPI_SUM, o.comm); }},
    Collective{"scan", Flow::kScan, [](Operands& o, int) {
      MPI_Scan(o.out, o.in, o.count, MPI_DOUBLE, MPI_SUM, o.comm); }},
    Collective{"exscan", Flow::kExscan, [](Operands& o, int) {
      MPI_Exscan(o.out, o.in, o.count, MPI_DOUBLE, MPI_SUM, o.comm); }},
    Collective{"ibcast", Flow::kBroadcast, [](Operands& o, int root) {
      MPI_Ibcast(o.rank == root ? o.out : o.in, o.count, MPI_DOUBLE, root, o.comm, &o.request); }},
    Collective{"ireduce", Flow::kReduce, [](Operands& o, int root) {
      MPI_Ireduce(o.out, o.in, o.count, MPI_DOUBLE, MPI_SUM, root, o.comm, &o.request); }},
    Collective{"iallreduce", Flow::kAllreduce, [](Operands& o, int) {
      MPI_Iallreduce(o.out, o.in, o.count, MPI_DOUBLE, MPI_SUM, o.comm, &o.request); }},
    Collective{"igather", Flow::kGather, [](Operands& o, int root) {
      MPI_Igather(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, root, o.comm, &o.request); }},
    Collective{"iscatter", Flow::kScatter, [](Operands& o, int root) {
      MPI_Iscatter(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, root, o.comm, &o.request); }},
    Collective{"iallgather", Flow::kAllgather, [](Operands& o, int) {
      MPI_Iallgather(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, o.comm, &o.request); }},
    Collective{"ialltoall", Flow::kAlltoall, [](Operands& o, int) {
      MPI_Ialltoall(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, o.comm, &o.request); }},
    Collective{"neighbor_allgather", Flow::kNeighborAllgather, [](Operands& o, int) {
      MPI_Neighbor_allgather(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, o.comm); }},
    Collective{"neighbor_alltoall", Flow::kNeighborAlltoall, [](Operands& o, int) {
      MPI_Neighbor_alltoall(o.out, o.count, MPI_DOUBLE, o.in, o.count, MPI_DOUBLE, o.comm); }},
    Collective{"ineighbor_alltoallv", Flow::kNeighborAlltoall, [](Operands& o, int) {
      MPI_Ineighbor_alltoallv(o.out, o.counts.data(), o.offsets.data(), MPI_DOUBLE, o.in, o.counts.data(),
                              o.offsets.data(), MPI_DOUBLE, o.comm, &o.request); }},
};
// clang-format on

int neighbours(const Trial& trial) { return std::min(trial.ranks - 1, 6); }

int bytes_of(int blocks, const Trial& trial) {
  int bytes = 0;
  if (__builtin_mul_overflow(trial.bytes, blocks, &bytes)) {
    throw std::runtime_error("the size times the number of ranks must stay below 2 GiB");
  }
  return bytes;
}

int blocks_sent(const Trial& trial, Flow flow) {
  if (flow == Flow::kNeighborAlltoall) return neighbours(trial);
  return flow == Flow::kScatter || flow == Flow::kAlltoall || flow == Flow::kReduceScatter ? trial.ranks : 1;
}

int blocks_received(const Trial& trial, Flow flow) {
  if (flow >= Flow::kNeighborAllgather) return neighbours(trial);
  return flow == Flow::kGather || flow == Flow::kAllgather || flow == Flow::kAlltoall ? trial.ranks : 1;
}

// The nearest ranks on both sides in a ring: +1, -1, +2 and so on, each once.
std::vector<int> ring_neighbours(const Trial& trial, int sign) {
  std::vector<int> found;
  for (int i = 0; i < neighbours(trial); ++i, sign = -sign) {
    found.push_back((trial.rank + trial.ranks + sign * (i / 2 + 1)) % trial.ranks);
  }
  return found;
}

}  // namespace

Operands::Operands(const Trial& trial, Flow flow)
    : comm(trial.comm),
      rank(trial.rank),
      ranks(trial.ranks),
      count(trial.bytes / kDouble),
      out_buffer(bytes_of(blocks_sent(trial, flow), trial)),
      in_buffer(bytes_of(blocks_received(trial, flow), trial)),
      out(out_buffer.as<double>().data()),
      in(in_buffer.as<double>().data()) {
  for (int i = 0, all = count * blocks_sent(trial, flow); i < all; ++i) out[i] = sent(rank, i);
  if (flow >= Flow::kNeighborAllgather) {
    sources = ring_neighbours(trial, -1);
    const std::vector<int> destinations = ring_neighbours(trial, 1);
    const std::vector<int> weights(sources.size(), 1);
    MPI_Dist_graph_create_adjacent(trial.comm, neighbours(trial), sources.data(), weights.data(),
                                   neighbours(trial), destinations.data(), weights.data(), MPI_INFO_NULL, 0,
                                   &comm);
  }
  for (int block = 0; block < ranks; ++block) {
    counts.push_back(count);
    offsets.push_back(block * count);
    byte_offsets.push_back(block * count * kDouble);
    types.push_back(MPI_DOUBLE);
  }
}

Operands::~Operands() {
  // After an error the other ranks will not come.
  if (!sources.empty() && std::uncaught_exceptions() == 0) MPI_Comm_free(&comm);
}

bool Collective::take(Operands& o, int root) const {
  const auto holds = [&](int blocks, auto expected) {
    bool intact = true;
    for (int block = 0; block < blocks; ++block) {
      for (int i = 0; i < o.count; ++i)
        intact &= std::exchange(o.in[block * o.count + i], 0) == expected(block, i);
    }
    return intact;
  };
  const int mine = o.rank * o.count;
  const bool at_root = o.rank == root;
  switch (flow) {
    case Flow::kBroadcast:
      return at_root || holds(1, [&](int, int i) { return sent(root, i); });
    case Flow::kScatter:
      return holds(1, [&](int, int i) { return sent(root, mine + i); });
    case Flow::kGather:
    case Flow::kAllgather:
      return (rooted() && !at_root) || holds(o.ranks, [&](int block, int i) { return sent(block, i); });
    case Flow::kReduce:
    case Flow::kAllreduce:
      return (rooted() && !at_root) || holds(1, [&](int, int i) { return sent(0, o.ranks, i); });
    case Flow::kAlltoall:
      return holds(o.ranks, [&](int block, int i) { return sent(block, mine + i); });
    case Flow::kReduceScatter:
      return holds(1, [&](int, int i) { return sent(0, o.ranks, mine + i); });
    case Flow::kScan:
      return holds(1, [&](int, int i) { return sent(0, o.rank + 1, i); });
    case Flow::kExscan:
      return o.rank == 0 || holds(1, [&](int, int i) { return sent(0, o.rank, i); });
    case Flow::kNeighborAllgather:
    case Flow::kNeighborAlltoall:
      return holds(static_cast<int>(o.sources.size()), [&](int block, int i) {
        const int first = flow == Flow::kNeighborAlltoall ? block * o.count : 0;
        return sent(o.sources[static_cast<std::size_t>(block)], first + i);
      });
  }
  return false;
}

std::span<const Collective> main_collectives() { return kMain; }
std::span<const Collective> other_collectives() { return kOther; }

}  // namespace sm_ll::bench
