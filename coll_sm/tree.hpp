// Arranges a communicator's ranks in groups of neighbours, which form the members of the next level's groups.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sm_ll::coll {

inline constexpr int kEveryRank = -1;

// Node, socket and cache: a group crosses one only when it has to.
using Domains = std::array<int, 3>;

// Places in the tree's order, or elements of a vector.
struct Range {
  size_t begin = 0;
  size_t end = 0;

  size_t size() const { return end - begin; }
  bool contains(size_t index) const { return begin <= index && index < end; }
};

struct Group {
  std::vector<uint32_t> bounds;  // Member i is the ranks at places bounds[i] to bounds[i + 1].
  size_t own_member = 0;
  uint32_t height = 0;

  size_t members() const { return bounds.size() - 1; }
  Range member(size_t index) const { return {bounds[index], bounds[index + 1]}; }
  Range all() const { return {bounds.front(), bounds.back()}; }
};

// The ranks that one rank serves in a tree.
class RankList {
 public:
  static constexpr size_t kCapacity = 240;

  void add(int rank) { ranks_.at(count_++) = rank; }
  void clear() { count_ = 0; }
  std::span<const int> all() const { return {ranks_.data(), count_}; }

 private:
  size_t count_ = 0;
  std::array<int, kCapacity> ranks_;
};

// Groups are aligned runs whose widths are powers of two. So where only the node differs between ranks, a
// pairwise reduction pairs the same operands whatever the widths. Ranks need agree only on the nodes and on
// their own node's inside.
class Tree {
 public:
  Tree(std::vector<Domains> domains, int self, size_t width);

  // Those that hold this rank, lowest first.
  std::span<const Group> groups() const { return groups_; }
  size_t size() const { return order_.size(); }
  size_t place_of(int rank) const { return places_[static_cast<size_t>(rank)]; }
  int rank_at(size_t place) const { return order_[place]; }
  bool keeps_rank_order() const { return keeps_rank_order_; }

  // Who speaks for these places: the root if it is among them, else the lowest rank.
  int leader(Range places, int root) const {
    return root != kEveryRank && places.contains(place_of(root)) ? root : order_[places.begin];
  }

  // The groups that this rank leads. In the next one, if any, it reports to its parent.
  size_t groups_led(int root) const {
    size_t led = 0;
    while (led < groups_.size() && leader(groups_[led].all(), root) == self_) ++led;
    return led;
  }
  int parent(size_t led, int root) const { return leader(groups_[led].all(), root); }

  void add_other_members(const Group& group, int root, RankList& list) const {
    for (size_t member = 0; member < group.members(); ++member) {
      if (member != group.own_member) list.add(leader(group.member(member), root));
    }
  }
  // The highest first: they have the furthest to pass data on.
  void add_children(size_t led, int root, RankList& list) const {
    while (led-- > 0) add_other_members(groups_[led], root, list);
  }

 private:
  int self_;
  bool keeps_rank_order_;
  std::vector<int> order_;
  std::vector<uint32_t> places_;
  std::vector<Group> groups_;
};

}  // namespace sm_ll::coll
