#pragma once

#include <random>

#include "routing/fabric.hpp"

namespace sm_ll::routing::testing {

// From the leaves up: how many children and parents a switch has there, and the cables to each parent.
struct Level {
  unsigned children;  // Of each switch on the level above.
  unsigned parents;
  unsigned cables = 1;
};

// Builds inventories. LIDs are handed out at the end, so anything may be added or removed before.
struct Tree {
  Tree() = default;
  Tree(unsigned hosts_per_leaf, const std::vector<Level>& shape);

  Guid add_switch();
  void add_cable(Guid lower, Guid upper);
  Host& add_host(Guid at);
  void remove_switch(Guid guid);
  // Skips any cable whose loss would split the fabric.
  void remove_cables(std::size_t count, std::mt19937& random);
  bool connected() const;

  // A host keeps its LID whichever others are removed.
  Fabric fabric(unsigned lmc = 0) const;

  Inventory inventory;
  std::vector<std::vector<Guid>> levels;

 private:
  Socket next_socket(Guid guid);

  Guid switches_made_ = 0;
  Guid hosts_made_ = 0;
};

}  // namespace sm_ll::routing::testing
