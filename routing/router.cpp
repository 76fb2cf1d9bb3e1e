#include "routing/router.hpp"

#include <algorithm>

#include "routing/audit.hpp"
#include "routing/balance.hpp"
#include "routing/repair.hpp"

namespace sm_ll::routing {

// The hosts' old numbers are given up once they make the busiest link this much busier than fresh ones.
constexpr double kDrift = 1.25;
constexpr int kMaxPasses = 4;

Tables Router::route() const {
  return balanced_tables(fabric_, ranks_, choices_, number_hosts(fabric_, ranks_));
}

// The numbers are read from the tables that a pass then changes. Passes repeat until one changes nothing,
// so that the next call will not either.
Tables Router::reroute(Tables current) const {
  Tables fresh = route();
  if (current == fresh) return current;
  const Loads best = host_loads(fabric_, fresh);
  const auto nearly_as_good = [&](const Loads& loads) {
    return std::ranges::max(loads) <= kDrift * std::ranges::max(best) &&
           idle_ports(fabric_, loads).size() <= idle_ports(fabric_, best).size();
  };
  for (int pass = 0; pass < kMaxPasses; ++pass) {
    const Tables familiar =
        balanced_tables(fabric_, ranks_, choices_, recover_numbers(fabric_, ranks_, choices_, current));
    const Tables& goal = nearly_as_good(host_loads(fabric_, familiar)) ? familiar : fresh;
    if (!repair(fabric_, choices_, goal, current)) return current;
  }
  return fresh;
}

}  // namespace sm_ll::routing
