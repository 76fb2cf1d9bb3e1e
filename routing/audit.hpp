#pragma once

#include <vector>

#include "routing/traffic.hpp"

namespace sm_ll::routing {

// Pairs of a source and a destination LID whose packets do not arrive.
struct Unreachable {
  struct Example {
    SwitchId from;
    Lid to;
  };
  std::uint64_t pairs = 0;
  std::vector<Example> examples;
};

// What following the tables shows. It shares no reasoning with the router, so it can judge it.
struct Audit {
  Unreachable between_hosts;
  Unreachable with_switches;  // A switch or its aggregation node is the source or the destination.

  // Links that each wait for the next one's buffers, assuming one virtual lane. Empty if there are none.
  std::vector<LinkId> credit_loop;
  std::vector<LinkId> credit_loop_with_switches;  // Also counting paths from and to switches.

  Loads loads;          // Between all hosts.
  Loads compute_loads;  // Between compute hosts.

  // OpenSM's own engines leave pairs of switches unrouted or looped, so only hosts decide this.
  bool passed() const { return between_hosts.pairs == 0 && credit_loop.empty(); }
  bool flawless() const { return passed() && with_switches.pairs == 0 && credit_loop_with_switches.empty(); }
};

Audit audit(const Fabric& fabric, const Tables& tables);

// The gate for our own tables: throws unless they are flawless.
void require_flawless(const Fabric& fabric, const Tables& tables);

// Ports on cables between switches that carry no path in either direction.
std::vector<LinkId> idle_ports(const Fabric& fabric, const Loads& loads);

// The most loaded links between switches, busiest first.
std::vector<LinkId> busiest_links(const Loads& loads, std::size_t count);

}  // namespace sm_ll::routing
