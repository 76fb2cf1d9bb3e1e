#pragma once

#include "routing/balance.hpp"
#include "routing/repair.hpp"

namespace sm_ll::routing {

// The library's entry point. Throws Error if the fabric cannot be routed.
class Router {
 public:
  explicit Router(const Fabric& fabric)
      : fabric_(fabric), ranks_(rank_switches(fabric)), order_(fabric, ranks_), choices_(fabric, order_) {}

  // Balanced from scratch.
  Tables route() const { return balanced_tables(fabric_, ranks_, choices_); }

  // As close to `current` as a working, balanced fabric allows. `current` may hold anything.
  Tables reroute(Tables current) const {
    repair(fabric_, choices_, route(), current);
    return current;
  }

  const TurnOrder& turn_order() const { return order_; }

 private:
  const Fabric& fabric_;
  Ranks ranks_;
  TurnOrder order_;
  Choices choices_;
};

}  // namespace sm_ll::routing
