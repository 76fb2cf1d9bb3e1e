// Allgather. Beyond a flat team, small blocks meet at the top of a tree and large ones spread in slices.
#include "coll_sm/algorithms.hpp"
#include "coll_sm/converge.hpp"
#include "coll_sm/direct.hpp"
#include "coll_sm/slices.hpp"

namespace sm_ll::coll {
namespace {

// The blocks in the tree's order.
struct Concatenation {
  const BlockBounds& bounds;
  std::byte* all;

  size_t bytes(Range places) const { return bounds.data()[places.end] - bounds.data()[places.begin]; }
  std::byte* partial(Range places) const { return all + bounds.data()[places.begin]; }
  void merge(const Group& group, const Operation& op) const {
    for (size_t member = 0, index = 0; member < group.members(); ++member) {
      if (member != group.own_member)
        std::ranges::copy(op.frame(index++).data, partial(group.member(member)));
    }
  }
  void take(const std::byte* result) const { copy_bytes(all, result, bounds.total()); }
};

// Null unless the blocks follow each other without gaps.
std::byte* start_if_packed(const Blocks& blocks, const BlockBounds& bounds, int ranks) {
  std::byte* start = nullptr;
  for (int rank = 0; rank < ranks; ++rank) {
    const TypedBuffer block = blocks.of(rank);
    if (block.bytes() == 0) continue;
    if (start == nullptr) start = block.start();
    if (!block.is_contiguous() || block.start() != start + bounds.of(rank).begin) return nullptr;
  }
  return start;
}

Task allgather_on_tree(Operation& op, const Call& call) {
  const int self = op.team().rank();
  const int size = op.team().size();
  const Tree& tree = op.team().by_common_order();
  const Ascent ascent{tree, kEveryRank};
  const BlockBounds by_rank(op, [&](int rank) { return call.receive.of(rank).bytes(); });
  Agreement agreement(op, by_rank.digest());
  const TypedBuffer own = call.receive.of(self);
  copy_own_block(op, call, own, call.send.first);

  if (by_rank.total() <= op.team().plan.max_frame) {
    const BlockBounds by_place(
        op, [&](int place) { return by_rank.of(tree.rank_at(static_cast<size_t>(place))).size(); });
    const auto range_of = [&](int rank) { return by_place.of(static_cast<int>(tree.place_of(rank))); };
    const Scratch::Buffer all = op.take(by_place.total());
    pack(own, all.get() + range_of(self).begin);
    const Concatenation concatenation{by_place, all.get()};
    co_await converge(op, ascent, agreement, concatenation);
    for (int rank = 0; rank < size && agreement.holds(); ++rank)
      unpack({all.get() + range_of(rank).begin, range_of(rank).size()}, call.receive.of(rank));
    co_return;
  }

  co_await agree(op, ascent, agreement);
  if (!agreement.holds()) co_return;
  std::byte* start = start_if_packed(call.receive, by_rank, size);
  const Scratch::Buffer copy = start == nullptr ? op.take(by_rank.total()) : nullptr;
  if (copy) pack(own, copy.get() + by_rank.of(self).begin);
  const Slices slices{tree, by_rank.total(), 1, by_rank.data()};
  co_await gather_slices(op, slices, copy ? copy.get() : start, kEveryRank);
  for (int rank = 0; rank < size && copy; ++rank)
    unpack({copy.get() + by_rank.of(rank).begin, by_rank.of(rank).size()}, call.receive.of(rank));
}

}  // namespace

Task allgather(Operation& op, const Call& call) {
  return op.team().plan.is_flat ? exchange_directly(op, call, Pattern::allgather)
                                : allgather_on_tree(op, call);
}

}  // namespace sm_ll::coll
