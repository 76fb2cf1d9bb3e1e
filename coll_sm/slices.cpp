#include "coll_sm/slices.hpp"

namespace sm_ll::coll {
namespace {

// Calls visit(rank, part) for each part of `wanted` that one of the holders has.
template <class Visit>
void for_each_holder(const Slices& slices, Range wanted, Range holders, Visit&& visit) {
  if (wanted.size() == 0) return;
  const bool are_equal = slices.top_bounds == nullptr || holders.size() != slices.tree.size();
  const size_t skipped =
      are_equal ? wanted.begin / slices.element_bytes * holders.size() / slices.elements : 0;
  for (size_t place = holders.begin + skipped; place < holders.end; ++place) {
    const Range held = slices.of(place, holders);
    if (are_equal && held.begin >= wanted.end) return;
    const Range part{std::max(held.begin, wanted.begin), std::min(held.end, wanted.end)};
    if (part.begin < part.end) visit(slices.tree.rank_at(place), part);
  }
}

enum class Way { up, down };

// Between the slices that the ranks hold in the group and those that they hold in its members: in all, or in
// the root's.
void move_within(Operation& op, const Slices& slices, const Group& group, std::byte* vector, int root,
                 Way way) {
  const int self = op.team().rank();
  const size_t place = slices.tree.place_of(self);
  const auto takes_part = [&](size_t member) {
    return root == kEveryRank || group.member(member).contains(slices.tree.place_of(root));
  };
  const auto move = [&](bool is_receive) {
    return [&op, &slices, self, vector, is_receive](int rank, Range part) {
      const TypedBuffer data = plain(vector + part.begin, part.size());
      if (rank == self || (is_receive ? self : rank) == slices.source) return;
      is_receive ? op.receive(rank, data) : op.send(rank, data);
    };
  };
  if (takes_part(group.own_member))
    for_each_holder(slices, slices.of(place, group.member(group.own_member)), group.all(),
                    move(way == Way::down));
  for (size_t turn = 1; turn <= group.members(); ++turn) {
    const size_t member = (group.own_member + turn) % group.members();
    if (takes_part(member))
      for_each_holder(slices, slices.of(place, group.all()), group.member(member), move(way == Way::up));
  }
}

}  // namespace

Range Slices::of(size_t place, Range holders) const {
  if (top_bounds != nullptr && holders.size() == tree.size()) {
    const size_t* bound = top_bounds + tree.rank_at(place);
    return {bound[0], bound[1]};
  }
  const auto edge = [&](size_t at) {
    return elements * (at - holders.begin) / holders.size() * element_bytes;
  };
  return {edge(place), edge(place + 1)};
}

Task reduce_to_slices(Operation& op, const Slices& slices, Reducer& reducer, const std::byte* own,
                      std::byte* slice) {
  const int self = op.team().rank();
  const size_t place = slices.tree.place_of(self);
  Scratch::Buffer partial;
  for (const Group& group : slices.tree.groups()) {
    const Range held = slices.of(place, group.member(group.own_member));
    const Range next = slices.of(place, group.all());
    Scratch::Buffer rooms = op.take(group.members() * next.size());
    std::array<const std::byte*, CollectivePlan::kMaxGroupWidth> operands;
    for (size_t member = 0; member < group.members(); ++member) {
      std::byte* room = rooms.get() + member * next.size();
      operands[member] = room;
      for_each_holder(slices, next, group.member(member), [&](int rank, Range part) {
        if (rank != self) return op.receive(rank, plain(room + (part.begin - next.begin), part.size()));
        const std::byte* data = own + (part.begin - held.begin);
        if (part.size() == next.size()) {
          operands[member] = data;
        } else {
          copy_bytes(room + (part.begin - next.begin), data, part.size());
        }
      });
    }
    for_each_holder(slices, held, group.all(), [&](int rank, Range part) {
      if (rank != self) op.send(rank, plain(own + (part.begin - held.begin), part.size()));
    });
    co_await op.messages();
    const bool is_top = group.all().size() == slices.tree.size();
    reducer.fold({operands.data(), group.members()}, is_top ? slice : rooms.get(), next.size());
    partial = std::move(rooms);
    own = partial.get();
  }
}

Task scatter_slices(Operation& op, const Slices& slices, std::byte* vector, int root) {
  for (const Group& group : slices.tree.groups()) {
    move_within(op, slices, group, vector, root, Way::up);
    co_await op.messages();
  }
}

Task gather_slices(Operation& op, const Slices& slices, std::byte* vector, int root) {
  for (size_t level = slices.tree.groups().size(); level-- > 0;) {
    move_within(op, slices, slices.tree.groups()[level], vector, root, Way::down);
    co_await op.messages();
  }
}

}  // namespace sm_ll::coll
