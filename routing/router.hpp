#pragma once

#include "routing/choices.hpp"

namespace sm_ll::routing {

// The library's entry point. Throws Error if the fabric cannot be routed.
class Router {
 public:
  explicit Router(const Fabric& fabric)
      : fabric_(fabric), ranks_(rank_switches(fabric)), order_(fabric, ranks_), choices_(fabric, order_) {}

  // Balanced from scratch.
  Tables route() const;

  // As close to `current` as a working, balanced fabric allows. `current` may hold anything.
  Tables reroute(Tables current) const;

  const TurnOrder& turn_order() const { return order_; }

 private:
  const Fabric& fabric_;
  Ranks ranks_;
  TurnOrder order_;
  Choices choices_;
};

}  // namespace sm_ll::routing
