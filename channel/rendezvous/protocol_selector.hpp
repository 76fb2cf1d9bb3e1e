// Picks the way to move large messages from one peer by timing the real copies. The better way depends on
// the processor and on whether the data is fresh. It compares work, not elapsed time: in an exchange, each
// rank would find the way quicker that leaves more of the work to the other.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "channel/plan/tuning.hpp"
#include "posix/clock.hpp"

namespace sm_ll {

enum class Protocol : uint8_t { pipeline, cma };

class ProtocolSelector {
 public:
  Protocol choose(size_t bytes) { return selection_for(bytes).protocol(); }

  // How long the receiver took to copy one part of a transfer.
  struct Sample {
    Protocol protocol;
    size_t whole_bytes;
    size_t part_bytes;
    Clock::duration took;
  };
  void record(const Sample& sample);

 private:
  // For transfers within a factor of two in size. It keeps the chosen protocol for a period, or until its
  // time changes, and then gives the other protocol a short trial. Costs are nanoseconds per byte.
  struct Selection {
    Protocol chosen = Protocol::pipeline;
    bool is_on_trial = false;
    int transfers = 0;  // In this period or trial.
    int wins = 0;
    int period = tuning::kMinPeriod;
    float cost = 0;
    float cost_at_start = 0;
    float lost_in_trial = 0;  // In transfers of the chosen protocol.

    Protocol protocol() const {
      return is_on_trial == (chosen == Protocol::pipeline) ? Protocol::cma : Protocol::pipeline;
    }
    void record_chosen(float sample);
    void record_trial(float sample);
  };

  Selection& selection_for(size_t bytes);

  std::array<Selection, 12> selections_;
};

// Times the copy of one part of a transfer, if there is a selector to tell.
class Stopwatch {
 public:
  Stopwatch(ProtocolSelector* selector, Protocol protocol, size_t whole_bytes, size_t part_bytes)
      : selector_(selector),
        sample_{protocol, whole_bytes, part_bytes, {}},
        start_(selector != nullptr ? Clock::now() : Clock::time_point{}) {}
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    if (selector_ == nullptr) return;
    sample_.took = Clock::now() - start_;
    selector_->record(sample_);
  }

 private:
  ProtocolSelector* selector_;
  ProtocolSelector::Sample sample_;
  Clock::time_point start_;
};

}  // namespace sm_ll
