#pragma once

#include <vector>

#include "routing/numbering.hpp"

namespace sm_ll::routing {

// Which shifts already have a detour on which link.
//
// In a shift, nearly every link carries one flow on its home path, so a detour makes two. A second
// detour in the same shift would make three, while one in any other shift costs nothing more. Shifts
// are told apart by their distance in whole leaves.
class Crowding {
 public:
  // The shifts in which hosts under one switch send to one leaf.
  struct Shifts {
    std::uint32_t first;
    std::uint32_t count;
  };

  Crowding(const Fabric& fabric, const Ranks& ranks, const Numbering& order);

  Shifts between(SwitchId from, SwitchId target) const;
  void clear() { counts_.clear(); }
  void add(LinkId link, Shifts shifts);

  // Zero if no detour on the link falls in these shifts, and steeply more for each that does.
  std::uint32_t cost(LinkId link, Shifts shifts) const {
    std::uint32_t sum = 0;
    if (counts_.empty()) return sum;
    for_each_cell(link, shifts, [&](std::size_t cell) {
      const unsigned detours = count(cell);
      sum += detours * detours * detours;
    });
    return sum;
  }

 private:
  static constexpr unsigned kCellBits = 2;
  static constexpr unsigned kCellMax = (1U << kCellBits) - 1;
  static constexpr unsigned kCellsPerByte = 8 / kCellBits;

  struct Leaves {
    std::uint32_t first = ~0U;
    std::uint32_t last = 0;
  };

  unsigned count(std::size_t cell) const {
    return (unsigned{counts_[cell / kCellsPerByte]} >> (cell % kCellsPerByte * kCellBits)) & kCellMax;
  }

  template <class Visit>
  void for_each_cell(LinkId link, Shifts shifts, Visit visit) const {
    for (std::uint32_t i = 0, distance = shifts.first; i < shifts.count; ++i) {
      visit(std::size_t{distance} * link_count_ + link);
      if (++distance == distances_) distance = 0;
    }
  }

  LinkId link_count_;
  std::uint32_t leaf_count_ = 0;
  std::uint32_t distances_ = 0;
  std::vector<Leaves> under_;         // By switch, as positions in the host order.
  std::vector<std::uint8_t> counts_;  // Allocated at the first detour.
};

}  // namespace sm_ll::routing
