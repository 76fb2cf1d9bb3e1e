#include "coll_sm/tree.hpp"

#include <algorithm>
#include <numeric>

namespace sm_ll::coll {
namespace {

// Each member of a group between nodes may send a message to each other one.
constexpr size_t kWidestBetweenNodes = 4;

}  // namespace

Tree::Tree(std::span<const Seat> seats, int self) : self_(self), order_(seats.size()), places_(seats.size()) {
  const auto seat_of = [&](int rank) -> const Seat& { return seats[static_cast<size_t>(rank)]; };
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, [&](int rank) { return seat_of(rank).domains; });
  std::vector<Unit> units;
  for (uint32_t place = 0; place < order_.size(); ++place) {
    places_[static_cast<size_t>(order_[place])] = place;
    units.push_back({order_[place], place, place + 1});
  }

  // Merges runs of units that agree in the first `depth` domains, until no run is left, then widens.
  for (ptrdiff_t depth = std::ssize(seats[0].domains); units.size() > 1;) {
    std::vector<Unit> merged;
    for (auto first = units.begin(); first != units.end();) {
      const Seat& seat = seat_of(first->leader);
      const size_t widest = depth == 0 ? kWidestBetweenNodes : seat.widest_group;
      const auto limit = first + std::min(static_cast<ptrdiff_t>(widest), units.end() - first);
      const auto last = std::find_if(first, limit, [&](const Unit& unit) {
        return !std::equal(seat.domains.begin(), seat.domains.begin() + depth,
                           seat_of(unit.leader).domains.begin());
      });
      merged.push_back(merge({first, last}));
      first = last;
    }
    if (merged.size() == units.size()) --depth;
    units = std::move(merged);
  }

  is_in_top_ = std::ranges::count(top_.members, self) != 0;
  for (const Group& group : std::span(groups_).first(groups_.size() - 1)) {
    followers_.insert(followers_.end(), group.others.begin(), group.others.end());
  }
}

Tree::Unit Tree::merge(std::span<const Unit> units) {
  const Unit whole{units.front().leader, units.front().begin, units.back().end};
  const bool is_ours = std::ranges::count(units, self_, &Unit::leader) != 0;
  const bool is_top = whole.end - whole.begin == order_.size();
  if (units.size() == 1 || (!is_ours && !is_top)) return whole;

  Group group;
  for (const Unit& unit : units) {
    group.members.push_back(unit.leader);
    if (unit.leader != self_) group.others.push_back(unit.leader);
    group.bounds.push_back(unit.begin);
  }
  group.bounds.push_back(whole.end);
  if (is_ours) groups_.push_back(group);
  if (is_top) top_ = std::move(group);
  return whole;
}

bool Tree::keeps_rank_order() const { return std::ranges::is_sorted(order_); }

Tree::Route Tree::route_from(int root) {
  if (is_flat()) return {root, root == self_ ? std::span<const int>(top_.others) : std::span<const int>()};

  // It comes through the lowest group that speaks for the root, or else from above.
  const Group* inlet = nullptr;
  int source = root;
  if (root != self_) {
    const uint32_t place = place_of(root);
    const auto covering = std::ranges::find_if(groups_, [&](const Group& group) {
      return group.bounds.front() <= place && place < group.bounds.back();
    });
    inlet = covering != groups_.end() ? &*covering : &groups_.back();
    const auto member = covering != groups_.end()
                            ? std::ranges::upper_bound(inlet->bounds, place) - inlet->bounds.begin() - 1
                            : 0;
    source = inlet->members[static_cast<size_t>(member)];
  }
  readers_.clear();
  // The highest first: those readers have the furthest to pass it on.
  for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
    if (&*group != inlet) readers_.insert(readers_.end(), group->others.begin(), group->others.end());
  }
  return {source, readers_};
}

}  // namespace sm_ll::coll
