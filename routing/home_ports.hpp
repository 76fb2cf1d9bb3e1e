#pragma once

#include <vector>

#include "routing/ranking.hpp"

namespace sm_ll::routing {

// The uplink that each switch would use for each host if the tree were whole.
//
// Host number n leaves through slot (n / divider) % slots, where the divider is the number of ways to
// reach the switch's level from a leaf. On a whole tree no two flows of a shift then share a link. The
// slots are those of a typical switch of the plane, so a missing cable leaves an empty slot and does
// not move the routes on the other cables.
class HomePorts {
 public:
  HomePorts(const Fabric& fabric, const Ranks& ranks);

  void select_host(std::uint32_t number);

  // One switch's slots.
  struct Slots {
    const PortNumber* ports;
    const std::uint32_t* selected;

    PortNumber port() const { return ports[*selected]; }  // For the selected host. Zero if empty.
  };

  Slots slots(SwitchId at) const { return {&ports_[rows_[at].first], &selected_[rows_[at].plane]}; }
  bool has_slots(SwitchId at) const { return planes_[rows_[at].plane].slots != 0; }

  // All switches' slots in one sequence, for a switch that has any.
  std::size_t slot_count() const { return ports_.size(); }
  std::size_t slot(SwitchId at, std::uint32_t number) const {
    return rows_[at].first + planes_[rows_[at].plane].pick(number);
  }
  PortNumber port_in(std::size_t slot) const { return ports_[slot]; }

  // After this many numbers the routes repeat.
  std::uint32_t period() const { return period_; }

 private:
  struct Plane {
    std::uint32_t divider;
    std::uint32_t slots;

    std::uint32_t pick(std::uint32_t number) const { return number / divider % slots; }
  };
  struct Row {
    std::uint32_t first;
    std::uint32_t plane;
  };

  std::uint32_t period_ = 1;
  std::vector<Plane> planes_;
  std::vector<std::uint32_t> selected_;  // By plane.
  std::vector<Row> rows_;                // By switch.
  std::vector<PortNumber> ports_;
};

}  // namespace sm_ll::routing
