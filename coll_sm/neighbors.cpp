#include "coll_sm/neighbors.hpp"

namespace sm_ll::coll {
namespace {

// Open MPI skips an empty call on that rank alone, so only the v and w forms send empty messages.
Task exchange(Operation& op, const Call& call, bool has_one_block) {
  const Neighbors& neighbors = *call.neighbors;
  for (size_t edge = 0; edge < neighbors.destinations.size(); ++edge) {
    // In a ring of one or two, what goes up must meet the receive from below.
    const size_t index = neighbors.is_cartesian ? edge ^ 1 : edge;
    if (neighbors.destinations[index] == MPI_PROC_NULL) continue;
    const TypedBuffer block = has_one_block ? call.send.first : call.send.of(static_cast<int>(index));
    if (call.counts_vary || block.bytes() != 0) op.send(neighbors.destinations[index], block);
  }
  for (int index = 0; const int source : neighbors.sources) {
    const TypedBuffer room = call.receive.of(index++);
    if (source != MPI_PROC_NULL && (call.counts_vary || room.bytes() != 0)) op.receive(source, room);
  }
  co_return;
}

}  // namespace

Neighbors::Neighbors(ompi_communicator_t* communicator) {
  int in = 0;
  int out = 0;
  if (OMPI_COMM_IS_CART(communicator)) {
    is_cartesian = true;
    PMPI_Cartdim_get(communicator, &in);
    for (int dimension = 0; dimension < in; ++dimension) {
      int below = MPI_PROC_NULL;
      int above = MPI_PROC_NULL;
      PMPI_Cart_shift(communicator, dimension, 1, &below, &above);
      sources.insert(sources.end(), {below, above});
    }
    destinations = sources;
  } else if (OMPI_COMM_IS_GRAPH(communicator)) {
    PMPI_Graph_neighbors_count(communicator, ompi_comm_rank(communicator), &in);
    sources.resize(static_cast<size_t>(in));
    if (in != 0) PMPI_Graph_neighbors(communicator, ompi_comm_rank(communicator), in, sources.data());
    destinations = sources;
  } else if (OMPI_COMM_IS_DIST_GRAPH(communicator)) {
    int is_weighted = 0;
    PMPI_Dist_graph_neighbors_count(communicator, &in, &out, &is_weighted);
    sources.resize(static_cast<size_t>(in));
    destinations.resize(static_cast<size_t>(out));
    PMPI_Dist_graph_neighbors(communicator, in, sources.data(), MPI_UNWEIGHTED, out, destinations.data(),
                              MPI_UNWEIGHTED);
  }
}

Task neighbor_allgather(Operation& op, const Call& call) { return exchange(op, call, true); }
Task neighbor_alltoall(Operation& op, const Call& call) { return exchange(op, call, false); }

}  // namespace sm_ll::coll
