#include "bench/mpi/trial.hpp"

#include <algorithm>
#include <stdexcept>

#include "bench/mpi/hop.hpp"

namespace sm_ll::bench {
namespace {

constexpr double kFastestGrowth = 30;  // of the steps per sample, from one attempt to the next
constexpr int kAttemptsPerSample = 3;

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
  int attempts = effort.samples * kAttemptsPerSample;
  double before = meter.measure();
  while (std::ssize(samples) < effort.samples && attempts > 0) {
    MPI_Barrier(comm);
    const double start = now();
    run(steps);
    const double seconds = reduce_all(now() - start, MPI_MAX, comm);
    const double after = meter.measure();
    if (seconds < effort.sample_seconds / 2) {
      const double growth = std::min(effort.sample_seconds / seconds, kFastestGrowth);
      steps = static_cast<long>(static_cast<double>(steps) * growth);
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
