// Barrier, reduce and allreduce. Which algorithm runs, and so the order of the operations, depends only on
// the size of the data and on which ranks share a node.
#include "coll_sm/module.hpp"
#include "coll_sm/reducer.hpp"
#include "coll_sm/walks.hpp"
#include "mca/runtime/datatype.hpp"

namespace sm_ll::coll {
namespace {

constexpr size_t kLargestElement = 1024;
// Beyond these, the leaders of a tree would do too much of the work, and Open MPI's algorithms are better.
constexpr size_t kMaxBytesBetweenNodes = size_t{8} << 10;
constexpr size_t kMaxBytesInTree = size_t{32} << 10;
constexpr size_t kMaxRanksThatSplit = 16;
constexpr size_t kMinBytesToSplit = size_t{4} << 10;

struct Folding {
  const Reducer& reducer;
  size_t piece_bytes;

  size_t bytes(size_t) const { return piece_bytes; }
  void merge(const Group&, Operands operands, std::byte* result) const {
    reducer.fold(operands, result, piece_bytes);
  }
};

struct Arrival {
  static size_t bytes(size_t) { return 0; }
  static void merge(const Group&, Operands, std::byte*) {}
};

struct Reduction {
  Team& team;
  Reducer reducer;
  size_t element_bytes;
  int root;

  bool wants_result() const { return root == kEveryRank || root == team.rank(); }

  // Each rank reduces one slice, straight out of the others' boards.
  [[gnu::noinline]] void split(const std::byte* own, std::byte* result, size_t bytes) const {
    const size_t elements = bytes / element_bytes;
    const auto edge = [&](int rank) {
      return elements * static_cast<size_t>(rank) / team.size() * element_bytes;
    };
    const auto length = [&](int rank) { return edge(rank + 1) - edge(rank); };
    const int self = team.rank();

    team.put(team.others(), bytes - length(self), [&](std::byte* to, Stores stores) {
      copy_bytes(to, own, edge(self), stores);
      copy_bytes(to + edge(self), own + edge(self + 1), bytes - edge(self + 1), stores);
    });
    std::array<const std::byte*, kMaxRanksThatSplit> operands;
    operands[static_cast<size_t>(self)] = own + edge(self);
    for (const int rank : team.others()) {
      const std::byte* all_but_its_own = team.get(rank, bytes - length(rank));
      operands[static_cast<size_t>(rank)] = all_but_its_own + edge(self) - (rank < self ? length(rank) : 0);
    }
    std::byte* slice = wants_result() ? result + edge(self) : scratch().levels.get(0, length(self));
    reducer.fold({operands.data(), team.size()}, slice, length(self));
    team.end_step();

    team.put(root == kEveryRank ? team.others() : std::span(&root, root == self ? 0 : 1), slice,
             length(self));
    if (wants_result()) {
      for (const int rank : team.others())
        copy_bytes(result + edge(rank), team.get(rank, length(rank)), length(rank));
    }
    team.end_step();
  }

  [[gnu::flatten]] void of_packed(const std::byte* own, std::byte* result, size_t bytes) const {
    if (bytes < kMinBytesToSplit && bytes <= team.largest_piece()) {
      return converge(team, team.by_rank(), root, own, result, Folding{reducer, bytes});
    }
    const bool splits = team.is_on_one_node() && team.size() > 2 && team.size() <= kMaxRanksThatSplit;
    const size_t piece = round_down(
        splits || root == kEveryRank ? team.largest_piece() : team.piece_for(bytes), element_bytes);
    for (size_t at = 0; at < bytes; at += piece) {
      const size_t now = std::min(piece, bytes - at);
      std::byte* into = wants_result() ? result + at : nullptr;
      if (splits) {
        split(own + at, into, now);
      } else {
        converge(team, team.by_rank(), root, own + at, into, Folding{reducer, now});
      }
    }
  }

  void of(const mca::TypedBuffer& own, const mca::TypedBuffer& result) const {
    team.count_call();
    if (own.is_contiguous()) return of_packed(own.start(), result.start(), own.bytes());
    std::vector<std::byte> packed(own.bytes());
    own.cursor(mca::Access::read).read(packed.data(), packed.size());
    of_packed(packed.data(), packed.data(), packed.size());
    if (wants_result()) result.cursor(mca::Access::write).write(packed.data(), packed.size());
  }
};

bool suits_us(Team& team, const mca::TypedBuffer& buffer, ompi_op_t* operation) {
  if (buffer.type->super.size > kLargestElement) return false;
  if (team.is_on_one_node()) return team.size() <= kMaxRanksThatSplit || buffer.bytes() <= kMaxBytesInTree;
  if (buffer.bytes() > kMaxBytesBetweenNodes) return false;
  int commutes = 0;
  PMPI_Op_commutative(operation, &commutes);
  return commutes != 0 || team.by_rank().keeps_rank_order();
}

// False if it is left to Open MPI.
[[gnu::always_inline]] inline bool try_reduce(Module& module, const void* source,
                                              const mca::TypedBuffer& result, ompi_op_t* operation, int root,
                                              ompi_communicator_t* communicator) {
  if (result.bytes() == 0) return true;
  Team& team = module.team();
  if (!suits_us(team, result, operation)) return false;
  const Reduction reduction{team, Reducer(operation, result.type, communicator), result.type->super.size,
                            root};
  reduction.of({source == MPI_IN_PLACE ? result.base : source, result.count, result.type}, result);
  return true;
}

int barrier(ompi_communicator_t*, mca_coll_base_module_t* base) {
  return run(base, [&](Module& module) {
    Team& team = module.team();
    team.count_call();
    converge(team, team.by_cache(), kEveryRank, nullptr, nullptr, Arrival{});
    return OMPI_SUCCESS;
  });
}

int reduce(const void* source, void* result, int count, ompi_datatype_t* type, ompi_op_t* operation, int root,
           ompi_communicator_t* communicator, mca_coll_base_module_t* base) {
  return run(base, [&](Module& module) -> int {
    if (try_reduce(module, source, {result, static_cast<size_t>(count), type}, operation, root,
                   communicator)) {
      return OMPI_SUCCESS;
    }
    const Table& table = module.paced();
    return table.coll_reduce(source, result, count, type, operation, root, communicator,
                             table.coll_reduce_module);
  });
}

int allreduce(const void* source, void* result, int count, ompi_datatype_t* type, ompi_op_t* operation,
              ompi_communicator_t* communicator, mca_coll_base_module_t* base) {
  return run(base, [&](Module& module) -> int {
    if (try_reduce(module, source, {result, static_cast<size_t>(count), type}, operation, kEveryRank,
                   communicator)) {
      return OMPI_SUCCESS;
    }
    const Table& table = module.unpaced();
    return table.coll_allreduce(source, result, count, type, operation, communicator,
                                table.coll_allreduce_module);
  });
}

}  // namespace

void install_reductions(mca_coll_base_module_t& table) {
  table.coll_barrier = barrier;
  table.coll_reduce = reduce;
  table.coll_allreduce = allreduce;
}

}  // namespace sm_ll::coll
