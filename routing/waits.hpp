#pragma once

#include <algorithm>
#include <bitset>
#include <vector>

#include "routing/fabric.hpp"

namespace sm_ll::routing {

// Which link's packets wait for which other link's buffers. A cycle is a credit loop.
class Waits {
 public:
  explicit Waits(const Fabric& fabric) : fabric_(fabric), next_ports_(fabric.link_count()) {}

  void add(LinkId link, PortNumber next_port) { next_ports_[link][next_port] = true; }

  // The links of one cycle in order, or none.
  std::vector<LinkId> find_loop() const {
    enum class State : std::uint8_t { kNew, kOnTrail, kCleared };
    std::vector<State> states(next_ports_.size());
    std::vector<std::uint8_t> tried(next_ports_.size());
    std::vector<LinkId> trail;
    for (LinkId start = 0; start < states.size(); ++start) {
      if (states[start] == State::kNew && next_ports_[start].any()) trail.push_back(start);
      while (!trail.empty()) {
        const LinkId link = trail.back();
        const auto ways = fabric_.neighbours(fabric_.peer(link));
        if (tried[link] == ways.size()) {
          states[link] = State::kCleared;
          trail.pop_back();
          continue;
        }
        states[link] = State::kOnTrail;
        const Neighbour& way = ways[tried[link]++];
        if (!next_ports_[link][way.port]) continue;
        if (states[way.link] == State::kOnTrail) return {std::ranges::find(trail, way.link), trail.end()};
        if (states[way.link] == State::kNew) trail.push_back(way.link);
      }
    }
    return {};
  }

 private:
  const Fabric& fabric_;
  std::vector<std::bitset<kNoPort + 1>> next_ports_;
};

}  // namespace sm_ll::routing
