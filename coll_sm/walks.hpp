// The ways that one piece of data moves through a tree. Each takes the same number of steps on every rank.
#pragma once

#include "coll_sm/team.hpp"

namespace sm_ll::coll {

inline constexpr int kEveryRank = -1;
inline constexpr size_t kMaxOperands = 64;

using Operands = std::span<const std::byte* const>;

// The root makes the piece with fill(to, stores); the others use it with take(from).
template <class Fill, class Take>
[[gnu::always_inline]] inline void spread(Team& team, const Tree::Route& route, size_t bytes, Fill&& fill,
                                          Take&& take) {
  if (route.source == team.rank()) {
    team.put(route.readers, bytes, fill);
  } else {
    const std::byte* data = team.get(route.source, bytes);
    team.put(route.readers, data, bytes);
    take(data);
  }
  team.end_step();
}

// Merges every rank's piece into the result of the root, or of every rank. `merger` has
//   bytes(ranks):                    the size of what stands for so many ranks
//   merge(group, operands, result):  one operand per member of the group
template <class Merger>
[[gnu::always_inline]] inline void converge(Team& team, const Tree& tree, int root, const std::byte* own,
                                            std::byte* result, const Merger& merger) {
  const std::byte* partial = own;
  size_t ranks = 1;
  const auto collect = [&](const Group& group, std::byte* into) {
    std::array<const std::byte*, kMaxOperands> operands;
    for (size_t index = 0; index < group.members.size(); ++index) {
      const int member = group.members[index];
      operands[index] =
          member == team.rank() ? partial : team.get(member, merger.bytes(group.ranks_behind(index)));
    }
    merger.merge(group, Operands(operands.data(), group.members.size()), into);
  };

  const std::span<const Group> groups = tree.groups();
  for (size_t level = 0; level + 1 < groups.size(); ++level) {
    ranks = groups[level].bounds.back() - groups[level].bounds.front();
    std::byte* merged = scratch().levels.get(level % 2, merger.bytes(ranks));
    collect(groups[level], merged);
    partial = merged;
  }

  const std::span<const int> leader(groups.back().members.data(), 1);
  const std::span<const int> only_root(&root, root == team.rank() ? 0 : 1);
  const std::span<const int> readers = !tree.is_in_top()    ? leader
                                       : root == kEveryRank ? tree.top().others
                                                            : only_root;
  team.put(readers, partial, merger.bytes(ranks));
  if (root == kEveryRank ? tree.is_in_top() : root == team.rank()) collect(tree.top(), result);
  team.end_step();

  if (root != kEveryRank || tree.is_flat()) return;
  const size_t bytes = merger.bytes(team.size());
  spread(
      team, {tree.is_in_top() ? team.rank() : leader[0], tree.followers()}, bytes,
      [&](std::byte* to, Stores stores) { copy_bytes(to, result, bytes, stores); },
      [&](const std::byte* from) { copy_bytes(result, from, bytes); });
}

}  // namespace sm_ll::coll
