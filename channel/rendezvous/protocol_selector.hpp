// Picks the way to move rendezvous data from one peer by timing the real copies. The better way depends on
// the processor and on whether the data is fresh. It compares work, not elapsed time: in an exchange, each
// rank would find the way quicker that leaves more of the work to the other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "posix/clock.hpp"

namespace sm_ll {

enum class Protocol : uint8_t { pipeline, cma };

class ProtocolSelector {
 public:
  Protocol choose(size_t bytes) { return contest_for(bytes).method(); }

  // How long the receiver took to copy one part of a transfer.
  struct Sample {
    Protocol method;
    size_t whole_bytes;
    size_t part_bytes;
    Clock::duration took;
  };
  void record(const Sample& sample);

 private:
  static constexpr int kShortestSpell = 8;

  // For transfers within a factor of two in size. It keeps the champion for a spell, or until its time
  // changes, and then gives the other method a short trial. Costs are nanoseconds per byte.
  struct Contest {
    Protocol champion = Protocol::pipeline;
    bool is_on_trial = false;
    int transfers = 0;  // In this spell or trial.
    int wins = 0;
    int spell = kShortestSpell;
    float cost = 0;
    float cost_at_start = 0;
    float lost_in_trial = 0;  // In transfers of the champion.

    Protocol method() const {
      return is_on_trial == (champion == Protocol::pipeline) ? Protocol::cma : Protocol::pipeline;
    }
    void record_champion(float sample);
    void record_challenger(float sample);
  };

  Contest& contest_for(size_t bytes);

  std::array<Contest, 12> contests_;
};

}  // namespace sm_ll
