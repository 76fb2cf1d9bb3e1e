#include "bench/mpi/trial.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "bench/mpi/hop.hpp"

namespace sm_ll::bench {
namespace {

constexpr double kFastestGrowth = 30;  // of the steps per sample, from one attempt to the next
constexpr int kAttemptsPerSample = 3;

// A lone step also pays for filling the pipeline through all ranks, which must not pass for the cost of each.
double shortest_sample(double lone_step, const Effort& effort) {
  return std::clamp(3 * lone_step, effort.sample_seconds / 2, 3 * effort.sample_seconds);
}

}  // namespace

void require_intact(bool intact) {
  if (!intact) throw std::runtime_error("wrong data arrived");
}

// Every decision here rests on reduced values, so that all ranks take it alike.
void Trial::time_runs(int operations, const std::function<void(long)>& run, const Check& check) {
  HopMeter meter(comm);
  run(1);
  require_intact(check());

  long steps = 1;
  double shortest = 0;
  int attempts = effort.samples * kAttemptsPerSample;
  double before = meter.measure();
  while (std::ssize(samples) < effort.samples && attempts > 0) {
    MPI_Barrier(comm);
    const double start = now();
    run(steps);
    const double seconds = reduce_all(now() - start, MPI_MAX, comm);
    const double after = meter.measure();
    if (steps == 1) shortest = shortest_sample(seconds, effort);
    if (seconds < shortest) {
      const double growth =
          std::min(std::max(effort.sample_seconds, 1.2 * shortest) / seconds, kFastestGrowth);
      steps = static_cast<long>(std::ceil(static_cast<double>(steps) * growth));
    } else {
      --attempts;
      if (std::max(before, after) <= kStateGap * std::min(before, after)) {
        samples.push_back(
            {"us", seconds * 1e6 / static_cast<double>(steps * operations), (before + after) / 2});
      }
    }
    before = after;
  }
  require_intact(check());
}

}  // namespace sm_ll::bench
