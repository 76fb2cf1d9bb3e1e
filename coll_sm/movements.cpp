// Bcast, gather, scatter, allgather and alltoall. Large blocks that have one reader each gain nothing from
// the board, and go as messages, by the best bulk copy for each pair.
#include "coll_sm/module.hpp"
#include "coll_sm/walks.hpp"
#include "mca/datatype.hpp"

namespace sm_ll::coll {
namespace {

using mca::Access;
using mca::TypedBuffer;

// Beyond this many readers of one line, small data goes through the tree.
constexpr size_t kMostDirectReaders = 16;
constexpr size_t kMostRanksInAlltoall = 64;

TypedBuffer typed(const void* base, int count, ompi_datatype_t* type) {
  return {base, static_cast<size_t>(count), type};
}

// One block per rank, of which the first is given.
struct Blocks {
  TypedBuffer first;

  TypedBuffer of(int rank) const { return first.block(static_cast<size_t>(rank)); }
};

void pack(const TypedBuffer& from, std::byte* to) { from.cursor(Access::read).read(to, from.bytes()); }
void unpack(const std::byte* from, const TypedBuffer& to) {
  to.cursor(Access::write).write(from, to.bytes());
}

// A row holds a block for every rank but its writer.
void pack_row(const Team& team, const Blocks& blocks, std::byte* to) {
  for (int rank = 0; static_cast<size_t>(rank) < team.size(); ++rank) {
    if (rank == team.rank()) continue;
    pack(blocks.of(rank), to);
    to += blocks.first.bytes();
  }
}

void unpack_from_row(const Team& team, const std::byte* row, int writer, const TypedBuffer& to) {
  unpack(row + static_cast<size_t>(team.rank() - (team.rank() > writer ? 1 : 0)) * to.bytes(), to);
}

struct Concatenation {
  size_t block_bytes;

  size_t bytes(size_t ranks) const { return ranks * block_bytes; }
  void merge(const Group& group, Operands operands, std::byte* result) const {
    for (size_t index = 0; index < operands.size(); ++index) {
      std::memcpy(result + bytes(group.bounds[index] - group.bounds[0]), operands[index],
                  bytes(group.ranks_behind(index)));
    }
  }
};

// Gather and allgather. `own` may be this rank's block of `all`. False if it is left to Open MPI.
bool try_collect(Team& team, const TypedBuffer& own, const Blocks& all, int root) {
  const size_t block = own.bytes();
  const bool wants_all = root == kEveryRank || root == team.rank();
  const bool fits_tree = team.size() * block <= team.largest_piece();
  const bool is_direct =
      team.is_on_one_node() && block <= team.largest_piece() &&
      (root != kEveryRank || team.size() <= kMostDirectReaders || !fits_tree || team.by_cache().is_flat());
  if (!is_direct && !fits_tree) return false;
  team.count_call();

  if (is_direct) {
    const auto readers = root == kEveryRank ? team.others() : std::span<const int>(&root, wants_all ? 0 : 1);
    team.put(readers, block, [&](std::byte* to) { pack(own, to); });
    if (wants_all) {
      if (own.base != all.of(team.rank()).base) mca::copy(all.of(team.rank()), own);
      for (const int rank : team.others()) unpack(team.get(rank, block), all.of(rank));
    }
    team.end_step();
    return true;
  }

  const Tree& tree = team.by_cache();
  std::byte* packed = scratch().blocks.get(0, (1 + team.size()) * block);
  std::byte* result = packed + block;
  pack(own, packed);
  converge(team, tree, root, packed, result, Concatenation{block});
  for (int rank = 0; wants_all && static_cast<size_t>(rank) < team.size(); ++rank) {
    unpack(result + tree.place_of(rank) * block, all.of(rank));
  }
  return true;
}

int bcast(void* base, int count, ompi_datatype_t* type, int root, ompi_communicator_t* communicator,
          mca_coll_base_module_t* self) {
  return run(self, [&](Module& module) -> int {
    const TypedBuffer buffer = typed(base, count, type);
    const size_t bytes = buffer.bytes();
    if (bytes == 0) return OMPI_SUCCESS;
    Team& team = module.team(communicator);
    if (bytes > team.largest_piece() && (!team.is_on_one_node() || team.size() == 2)) {
      const Table& table = module.paced(communicator);
      return table.coll_bcast(base, count, type, root, communicator, table.coll_bcast_module);
    }

    team.count_call();
    const Tree::Route route = team.by_cache().route_from(root);
    Cursor cursor = buffer.cursor(root == team.rank() ? Access::read : Access::write);
    const size_t piece = team.piece_for(bytes);
    for (size_t at = 0; at < bytes; at += piece) {
      const size_t now = std::min(piece, bytes - at);
      spread(
          team, route, now, [&](std::byte* to) { cursor.read(to, now); },
          [&](const std::byte* from) { cursor.write(from, now); });
    }
    return OMPI_SUCCESS;
  });
}

int gather(const void* source, int source_count, ompi_datatype_t* source_type, void* target, int target_count,
           ompi_datatype_t* target_type, int root, ompi_communicator_t* communicator,
           mca_coll_base_module_t* self) {
  return run(self, [&](Module& module) -> int {
    const Blocks all{typed(target, target_count, target_type)};
    const TypedBuffer own = source == MPI_IN_PLACE ? all.of(root) : typed(source, source_count, source_type);
    if (own.bytes() == 0) return OMPI_SUCCESS;
    if (root == ompi_comm_rank(communicator) && own.bytes() != all.first.bytes()) return MPI_ERR_TRUNCATE;
    if (try_collect(module.team(communicator), own, all, root)) return OMPI_SUCCESS;
    const Table& table = module.paced(communicator);
    return table.coll_gather(source, source_count, source_type, target, target_count, target_type, root,
                             communicator, table.coll_gather_module);
  });
}

int allgather(const void* source, int source_count, ompi_datatype_t* source_type, void* target,
              int target_count, ompi_datatype_t* target_type, ompi_communicator_t* communicator,
              mca_coll_base_module_t* self) {
  return run(self, [&](Module& module) -> int {
    const Blocks all{typed(target, target_count, target_type)};
    const TypedBuffer own = source == MPI_IN_PLACE ? all.of(ompi_comm_rank(communicator))
                                                   : typed(source, source_count, source_type);
    if (own.bytes() == 0) return OMPI_SUCCESS;
    if (own.bytes() != all.first.bytes()) return MPI_ERR_TRUNCATE;
    if (try_collect(module.team(communicator), own, all, kEveryRank)) return OMPI_SUCCESS;
    const Table& table = module.unpaced();
    return table.coll_allgather(source, source_count, source_type, target, target_count, target_type,
                                communicator, table.coll_allgather_module);
  });
}

int scatter(const void* source, int source_count, ompi_datatype_t* source_type, void* target,
            int target_count, ompi_datatype_t* target_type, int root, ompi_communicator_t* communicator,
            mca_coll_base_module_t* self) {
  return run(self, [&](Module& module) -> int {
    const Blocks all{typed(source, source_count, source_type)};
    const TypedBuffer own = typed(target, target_count, target_type);
    const bool is_root = root == ompi_comm_rank(communicator);
    const size_t block = is_root ? all.first.bytes() : own.bytes();
    if (block == 0) return OMPI_SUCCESS;
    Team& team = module.team(communicator);
    const size_t row = (team.size() - 1) * block;
    if (row > team.largest_piece()) {
      const Table& table = module.paced(communicator);
      return table.coll_scatter(source, source_count, source_type, target, target_count, target_type, root,
                                communicator, table.coll_scatter_module);
    }

    team.count_call();
    spread(
        team, team.by_cache().route_from(root), row, [&](std::byte* to) { pack_row(team, all, to); },
        [&](const std::byte* from) { unpack_from_row(team, from, root, own); });
    if (!is_root || target == MPI_IN_PLACE) return OMPI_SUCCESS;
    mca::copy(own, all.of(root));
    return own.bytes() < block ? MPI_ERR_TRUNCATE : +OMPI_SUCCESS;
  });
}

int alltoall(const void* source, int source_count, ompi_datatype_t* source_type, void* target,
             int target_count, ompi_datatype_t* target_type, ompi_communicator_t* communicator,
             mca_coll_base_module_t* self) {
  return run(self, [&](Module& module) -> int {
    const Blocks incoming{typed(target, target_count, target_type)};
    const Blocks outgoing =
        source == MPI_IN_PLACE ? incoming : Blocks{typed(source, source_count, source_type)};
    const size_t block = outgoing.first.bytes();
    if (block == 0) return OMPI_SUCCESS;
    if (block != incoming.first.bytes()) return MPI_ERR_TRUNCATE;
    Team& team = module.team(communicator);
    const size_t row = (team.size() - 1) * block;
    if (!team.is_on_one_node() || team.size() > kMostRanksInAlltoall || row > team.largest_piece()) {
      const Table& table = module.unpaced();
      return table.coll_alltoall(source, source_count, source_type, target, target_count, target_type,
                                 communicator, table.coll_alltoall_module);
    }

    team.count_call();
    team.put(team.others(), row, [&](std::byte* to) { pack_row(team, outgoing, to); });
    if (source != MPI_IN_PLACE) mca::copy(incoming.of(team.rank()), outgoing.of(team.rank()));
    for (const int rank : team.others()) unpack_from_row(team, team.get(rank, row), rank, incoming.of(rank));
    team.end_step();
    return OMPI_SUCCESS;
  });
}

}  // namespace

void install_movements(mca_coll_base_module_t& table) {
  table.coll_bcast = bcast;
  table.coll_gather = gather;
  table.coll_allgather = allgather;
  table.coll_scatter = scatter;
  table.coll_alltoall = alltoall;
}

}  // namespace sm_ll::coll
