// Picks the way to move bulk data from one peer by timing the real transfers. The best way depends on
// whether the cores share a cache and whether the data is fresh; in a virtual machine both change unseen.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "channel/clock.hpp"

namespace sm_ll {

enum class Method : uint8_t { pipeline, streaming_pipeline, single_copy };

class Tuner {
 public:
  explicit Tuner(bool shares_cache);

  Method choose(size_t bytes, bool may_single_copy);
  void record(size_t bytes, Method method, Clock::duration took);

 private:
  static constexpr size_t kMethods = 3;
  static constexpr size_t kSizes = 12;

  // For transfers within a factor of two in size. It stays with the best method for a spell, then tries
  // each of the others a few times.
  struct Contest {
    std::array<float, kMethods> cost{};  // Nanoseconds per byte.
    float cost_when_chosen = 0;
    Method best = Method::pipeline;
    Method current = Method::pipeline;
    uint16_t spell = 0;
    uint16_t left = 0;  // Transfers before the current method's turn ends.
    uint16_t seen = 0;  // Transfers timed in this turn.

    void end_turn();
  };

  Contest& contest_for(size_t bytes);

  std::array<Contest, kSizes> contests_;
};

}  // namespace sm_ll
