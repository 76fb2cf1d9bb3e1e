// Whether a peer's core shares a cache with ours, which decides the kind of stores that reach it fastest.
#pragma once

#include <algorithm>

#include "channel/copy/copy.hpp"
#include "channel/plan/tuning.hpp"
#include "posix/clock.hpp"

namespace sm_ll {

class Distance {
 public:
  // What hwloc says. In a virtual machine that may be wrong, and the truth may change at any time.
  void assume(bool shares_cache) { score_ = shares_cache ? 0 : kMaxScore; }

  Stores stores_for(size_t bytes) const {
    return is_far() && bytes >= tuning::kMinStreamed ? Stores::streaming : Stores::cached;
  }

  bool is_far() const { return score_ > kMaxScoreNear; }

  // Call for each body sent. `load` reads a word that the peer writes, and says whether it had changed:
  // then it came from the peer's cache, and the time tells how far that is.
  template <class Load>
  [[gnu::always_inline]] void measure_now_and_then(size_t bytes, Load&& load) {
    if (bytes < tuning::kMinStreamed || !has_small_cache_domains()) return;
    bytes_since_ += bytes + tuning::kWeightOfAMessage;
    if (bytes_since_ < tuning::kBytesBetweenMeasures) return;
    bytes_since_ = 0;
    const Clock::time_point start = Clock::now();
    const Clock::time_point before = Clock::now();
    hold_back_loads();
    const bool is_fresh = load();
    const Clock::duration latency = (Clock::now() - before) - (before - start);
    // A far line may have been prefetched, so a slow load counts for more than a quick one.
    if (is_fresh) score_ = std::clamp(score_ + (latency > tuning::kLatencyOfMemory ? 2 : -1), 0, kMaxScore);
  }

 private:
  // Else the processor may do the load before it reads the clock.
  static void hold_back_loads() {
#ifdef __x86_64__
    __builtin_ia32_lfence();
#endif
  }

  static constexpr int kMaxScoreNear = 2;
  static constexpr int kMaxScore = 8;

  int score_ = 0;
  size_t bytes_since_ = 0;
};

}  // namespace sm_ll
