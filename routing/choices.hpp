#pragma once

#include <vector>

#include "routing/tables.hpp"
#include "routing/turn_order.hpp"

namespace sm_ll::routing {

// For each target switch, the links that begin a shortest route to it under the turn order.
// Whichever of them each switch takes, every route arrives and there is no credit loop.
//
// Targets are handled 64 at a time, one bit each, so one search serves 64 of them.
class Choices {
 public:
  using Targets = std::uint64_t;
  static constexpr SwitchId kBatch = 64;

  // The choices that lead to one target.
  class Towards {
   public:
    bool allows(LinkId link) const { return (allowed_[link] & bit_) != 0; }
    bool has_several(SwitchId at) const { return (several_[at] & bit_) != 0; }

   private:
    friend class Choices;
    const Targets* allowed_ = nullptr;
    const Targets* several_ = nullptr;
    Targets bit_ = 0;
  };

  Choices(const Fabric& fabric, const TurnOrder& order);

  Towards towards(SwitchId target) const {
    Towards view;
    view.allowed_ = batches_[target / kBatch].allowed.data();
    view.several_ = batches_[target / kBatch].several.data();
    view.bit_ = Targets{1} << (target % kBatch);
    return view;
  }

  // Fills in the LIDs inside the switches. No traffic between hosts goes there, so they are not balanced.
  void route_switches(const Fabric& fabric, Tables& tables) const;

 private:
  struct Batch {
    std::vector<Targets> allowed;  // By link.
    std::vector<Targets> several;  // By switch.
  };

  static Targets search(const Fabric& fabric, const TurnOrder& order, SwitchId first,
                        const std::vector<Targets>& onward_only, Batch& batch);

  std::vector<Batch> batches_;
};

}  // namespace sm_ll::routing
