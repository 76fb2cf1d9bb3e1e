#include "coll_sm/tree.hpp"

#include <algorithm>
#include <climits>
#include <map>
#include <memory_resource>
#include <numeric>
#include <utility>

#include "channel/plan/collectives.hpp"

namespace sm_ll::coll {
namespace {

// Names each domain by its lowest rank, who thus comes first in it.
void name_by_lowest_rank(std::vector<Domains>& all) {
  constexpr int kAny = INT_MIN;
  std::array<std::byte, 2048> room;
  std::pmr::monotonic_buffer_resource memory(room.data(), room.size());
  std::pmr::map<Domains, int> lowest(&memory);
  Domains last{kAny, kAny, kAny};
  Domains renamed{};
  for (int rank = 0; Domains& its : all) {
    const auto name = [&](const Domains& domain) { return lowest.try_emplace(domain, rank).first->second; };
    if (std::exchange(last, its) != its)
      renamed = {name({its[0], kAny, kAny}), name({its[0], its[1], kAny}), name(its)};
    its = renamed;
    ++rank;
  }
}

}  // namespace

Tree::Tree(std::vector<Domains> domains, int self, size_t width)
    : self_(self), order_(domains.size()), places_(domains.size()) {
  name_by_lowest_rank(domains);
  const auto domains_of = [&](int rank) -> const Domains& { return domains[static_cast<size_t>(rank)]; };
  std::iota(order_.begin(), order_.end(), 0);
  keeps_rank_order_ = std::ranges::is_sorted(domains);
  if (!keeps_rank_order_) std::ranges::stable_sort(order_, {}, domains_of);
  for (uint32_t place = 0; place < size(); ++place) places_[static_cast<size_t>(order_[place])] = place;

  // Merges runs of members that agree in the first `depth` domains, until no run is left, then widens.
  std::vector<uint32_t> bounds(size() + 1);
  std::iota(bounds.begin(), bounds.end(), 0);
  uint32_t height = 0;
  for (ptrdiff_t depth = std::ssize(domains[0]); bounds.size() > 2;) {
    const auto widest = static_cast<ptrdiff_t>(depth == 0 ? CollectivePlan::kWidthBetweenNodes : width);
    size_t merged = 1;
    for (auto first = bounds.begin(); first + 1 != bounds.end();) {
      const Domains& its = domains_of(order_[*first]);
      const auto last =
          std::find_if(first, first + std::min(widest, bounds.end() - 1 - first), [&](uint32_t at) {
            return !std::equal(its.begin(), its.begin() + depth, domains_of(order_[at]).begin());
          });
      if (last - first > 1 && Range{*first, *last}.contains(place_of(self))) {
        const auto own = static_cast<size_t>(std::upper_bound(first, last, place_of(self)) - first - 1);
        groups_.push_back({{first, last + 1}, own, height});
      }
      bounds[merged++] = *last;
      first = last;
    }
    if (merged == bounds.size()) {
      --depth;
    } else {
      ++height;
    }
    bounds.resize(merged);
  }
}

}  // namespace sm_ll::coll
