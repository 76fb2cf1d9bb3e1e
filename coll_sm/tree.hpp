// Arranges a communicator's ranks in groups of neighbours, whose leaders form the groups of the next level.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace sm_ll::coll {

struct Seat {
  std::array<int64_t, 3> domains;  // Node, NUMA node, cache: a group crosses one only when it has to.
  uint32_t widest_group;           // On its node. A power of two.
};

struct Group {
  std::vector<int> members;  // The leader first.
  std::vector<int> others;   // The members but this rank.
  // Member i speaks for the ranks at places bounds[i] to bounds[i + 1] of the tree's order.
  std::vector<uint32_t> bounds;

  int leader() const { return members.front(); }
  size_t ranks_behind(size_t member) const { return bounds[member + 1] - bounds[member]; }
};

// Groups are aligned runs whose widths are powers of two. So where only the node differs between seats, a
// pairwise reduction pairs the same operands whatever the widths.
class Tree {
 public:
  Tree(std::span<const Seat> seats, int self);

  // This rank's groups, lowest first. It leads all but perhaps the last.
  std::span<const Group> groups() const { return groups_; }
  const Group& top() const { return top_; }
  bool is_in_top() const { return is_in_top_; }
  bool is_flat() const { return top_.members.size() == order_.size(); }
  uint32_t place_of(int rank) const { return places_[static_cast<size_t>(rank)]; }
  bool keeps_rank_order() const;

  // For data that spreads from a root: whom this rank gets it from (itself if it is the root), and whom it
  // gives it to. The span is valid until the next call.
  struct Route {
    int source;
    std::span<const int> readers;
  };
  Route route_from(int root);

  // The members of the groups that this rank leads, without the top one.
  std::span<const int> followers() const { return followers_; }

 private:
  struct Unit {
    int leader;
    uint32_t begin;
    uint32_t end;
  };
  Unit merge(std::span<const Unit> units);

  int self_;
  std::vector<int> order_;
  std::vector<uint32_t> places_;
  std::vector<Group> groups_;
  Group top_;
  bool is_in_top_ = false;
  std::vector<int> followers_;
  std::vector<int> readers_;
};

}  // namespace sm_ll::coll
