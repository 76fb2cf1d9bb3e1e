// Bcast, gather, scatter, allgather and alltoall, on the board where the data suits it.
#include "coll_sm/by_messages.hpp"
#include "coll_sm/walks.hpp"

namespace sm_ll::coll {
namespace {

using mca::Access;
using mca::TypedBuffer;

// Beyond this many readers of one line, small data goes through the tree.
constexpr size_t kMaxDirectReaders = 16;
constexpr size_t kMaxRanksInAlltoall = 64;

// A row holds a block for every rank but its writer.
void pack_row(const Team& team, const Blocks& blocks, std::byte* to, Stores stores) {
  for (int rank = 0; static_cast<size_t>(rank) < team.size(); ++rank) {
    if (rank == team.rank()) continue;
    pack(blocks.of(rank), to, stores);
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

// Gather and allgather. False if the data does not suit the board.
[[gnu::flatten]] bool try_collect(Team& team, const Collection& call) {
  const size_t block = call.own.bytes();
  const bool is_for_all = call.root == kEveryRank;
  const bool wants_all = is_for_all || call.root == team.rank();
  const bool fits_tree = team.size() * block <= team.largest_piece();
  const bool is_direct =
      team.is_on_one_node() && block <= team.largest_piece() &&
      (!is_for_all || team.size() <= kMaxDirectReaders || !fits_tree || team.by_cache().is_flat());
  if (!is_direct && !fits_tree) return false;
  team.count_call();

  if (is_direct) {
    const auto readers = is_for_all ? team.others() : std::span<const int>(&call.root, wants_all ? 0 : 1);
    team.put(readers, block, [&](std::byte* to, Stores stores) { pack(call.own, to, stores); });
    if (wants_all) {
      if (!call.is_in_place) mca::copy(call.all.of(team.rank()), call.own);
      for (const int rank : team.others()) unpack(team.get(rank, block), call.all.of(rank));
    }
    team.end_step();
    return true;
  }

  const Tree& tree = team.by_cache();
  std::byte* packed = scratch().blocks.get(0, (1 + team.size()) * block);
  std::byte* result = packed + block;
  pack(call.own, packed);
  converge(team, tree, call.root, packed, result, Concatenation{block});
  for (int rank = 0; wants_all && static_cast<size_t>(rank) < team.size(); ++rank) {
    unpack(result + tree.place_of(rank) * block, call.all.of(rank));
  }
  return true;
}

[[gnu::flatten]] bool try_scatter(Team& team, const Collection& call) {
  const size_t row = (team.size() - 1) * call.own.bytes();
  if (row > team.largest_piece()) return false;
  team.count_call();
  spread(
      team, team.by_cache().route_from(call.root), row,
      [&](std::byte* to, Stores stores) { pack_row(team, call.all, to, stores); },
      [&](const std::byte* from) { unpack_from_row(team, from, call.root, call.own); });
  if (call.root == team.rank() && !call.is_in_place) mca::copy(call.own, call.all.of(call.root));
  return true;
}

[[gnu::flatten]] bool try_transpose(Team& team, const Transposition& call) {
  const size_t row = (team.size() - 1) * call.incoming.first.bytes();
  if (!team.is_on_one_node() || team.size() > kMaxRanksInAlltoall || row > team.largest_piece()) return false;
  team.count_call();
  team.put(team.others(), row,
           [&](std::byte* to, Stores stores) { pack_row(team, call.outgoing, to, stores); });
  if (!call.is_in_place) mca::copy(call.incoming.of(team.rank()), call.outgoing.of(team.rank()));
  for (const int rank : team.others())
    unpack_from_row(team, team.get(rank, row), rank, call.incoming.of(rank));
  team.end_step();
  return true;
}

[[gnu::flatten]] bool try_bcast(Team& team, const TypedBuffer& buffer, int root) {
  const size_t bytes = buffer.bytes();
  if (bytes > team.largest_piece() && (!team.is_on_one_node() || team.size() == 2)) return false;
  team.count_call();
  const Tree::Route route = team.by_cache().route_from(root);
  Cursor cursor = buffer.cursor(root == team.rank() ? Access::read : Access::write);
  const size_t piece = team.piece_for(bytes);
  for (size_t at = 0; at < bytes; at += piece) {
    const size_t now = std::min(piece, bytes - at);
    spread(
        team, route, now, [&](std::byte* to, Stores stores) { cursor.read(to, now, stores); },
        [&](const std::byte* from) { cursor.write(from, now); });
  }
  return true;
}

// Tries the board, then messages.
template <auto kOnBoard, auto kByMessages>
[[gnu::always_inline]] inline int collection(mca_coll_base_module_t* self, const TypedBuffer& own,
                                             const Blocks& all, int root) {
  return run(self, [&](Module& module) -> int {
    const int rank = ompi_comm_rank(module.communicator());
    const bool is_in_place = own.base == MPI_IN_PLACE;
    const Collection call{is_in_place ? all.of(rank) : own, all, is_in_place, root};
    if (call.own.bytes() == 0) return OMPI_SUCCESS;
    if ((root == rank || root == kEveryRank) && call.own.bytes() != all.first.bytes())
      return MPI_ERR_TRUNCATE;
    if (!kOnBoard(module.team(), call)) kByMessages(module, call);
    return OMPI_SUCCESS;
  });
}

int bcast(void* base, int count, ompi_datatype_t* type, int root, ompi_communicator_t*,
          mca_coll_base_module_t* self) {
  return run(self, [&](Module& module) {
    const TypedBuffer buffer = typed(base, count, type);
    if (buffer.bytes() != 0 && !try_bcast(module.team(), buffer, root))
      bcast_by_messages(module, buffer, root);
    return OMPI_SUCCESS;
  });
}

int gather(const void* source, int source_count, ompi_datatype_t* source_type, void* target, int target_count,
           ompi_datatype_t* target_type, int root, ompi_communicator_t*, mca_coll_base_module_t* self) {
  return collection<try_collect, gather_by_messages>(self, typed(source, source_count, source_type),
                                                     {typed(target, target_count, target_type)}, root);
}

int allgather(const void* source, int source_count, ompi_datatype_t* source_type, void* target,
              int target_count, ompi_datatype_t* target_type, ompi_communicator_t*,
              mca_coll_base_module_t* self) {
  return collection<try_collect, allgather_by_messages>(
      self, typed(source, source_count, source_type), {typed(target, target_count, target_type)}, kEveryRank);
}

int scatter(const void* source, int source_count, ompi_datatype_t* source_type, void* target,
            int target_count, ompi_datatype_t* target_type, int root, ompi_communicator_t*,
            mca_coll_base_module_t* self) {
  return collection<try_scatter, scatter_by_messages>(self, typed(target, target_count, target_type),
                                                      {typed(source, source_count, source_type)}, root);
}

int alltoall(const void* source, int source_count, ompi_datatype_t* source_type, void* target,
             int target_count, ompi_datatype_t* target_type, ompi_communicator_t*,
             mca_coll_base_module_t* self) {
  return run(self, [&](Module& module) -> int {
    const bool is_in_place = source == MPI_IN_PLACE;
    const Blocks incoming{typed(target, target_count, target_type)};
    const Transposition call{is_in_place ? incoming : Blocks{typed(source, source_count, source_type)},
                             incoming, is_in_place};
    if (call.outgoing.first.bytes() == 0) return OMPI_SUCCESS;
    if (call.outgoing.first.bytes() != incoming.first.bytes()) return MPI_ERR_TRUNCATE;
    if (!try_transpose(module.team(), call)) alltoall_by_messages(module, call);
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
