// Ways to hold work back.
#pragma once

#include <algorithm>
#include <random>

#include "paths/posix.hpp"

namespace sm_ll::paths {

inline constexpr Time kNever = Time::max();

// Allows `burst` uses at once, and one for each `period` in the long run. It may be overdrawn.
class Allowance {
 public:
  Allowance(Duration period, int burst) : period_(period), credit_(period * (burst - 1)) {}
  Time next_use() const { return repaid_ - credit_; }
  void use(Time now) { repaid_ = std::max(repaid_, now) + period_; }
  bool untouched(Time now) const { return repaid_ <= now; }

 private:
  Duration period_;
  Duration credit_;
  Time repaid_;
};

// Keeps the nodes of a fabric from acting in step.
class Jitter {
 public:
  explicit Jitter(std::uint64_t seed) : random_(seed) {}
  Duration up_to(Duration most) {
    return Duration(std::uniform_int_distribution<Duration::rep>(0, most.count())(random_));
  }
  // Between half and all of a pause that doubles with each failure.
  Duration backoff(unsigned failures, Duration longest) {
    const Duration pause =
        std::min<Duration>(std::chrono::milliseconds(50) * (1 << std::min(failures, 20U)), longest);
    return pause / 2 + up_to(pause / 2);
  }

 private:
  std::mt19937_64 random_;
};

}  // namespace sm_ll::paths
