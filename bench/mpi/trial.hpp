// One case at one size: what the case is given, and how it hands back timings and other figures.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "bench/mpi/api.hpp"

namespace sm_ll::bench {

// Two hops further apart than this factor belong to different core states.
constexpr double kStateGap = 1.4;

struct Sample {
  std::string metric;
  double value = 0;
  double hop_ns = 0;  // 0 where there is no core state to speak of
};

struct Effort {
  int samples = 7;
  double sample_seconds = 0.002;
  long flood_calls = 1'000'000;
};

struct Trial {
  using Check = std::function<bool()>;

  Trial(MPI_Comm on, int size, Effort how_hard) : comm(on), bytes(size), effort(how_hard) {}

  // Collective. Samples the time of one of the `operations` that each step does. `check` says whether the
  // last step delivered the right data, and wipes them.
  template <typename Step>
  void time(int operations, Step step, const Check& check) {
    const auto run = [&](long steps) {
      for (long i = 0; i < steps; ++i) step();
    };
    time_runs(operations, run, check);
  }
  void time_runs(int operations, const std::function<void(long steps)>& run, const Check& check);

  void record(const char* metric, double value) { samples.push_back({metric, value}); }

  MPI_Comm comm;
  int bytes;
  Effort effort;
  int rank = rank_in(comm);
  int ranks = size_of(comm);
  int next = (rank + 1) % ranks;  // In a pair, both neighbours are the peer.
  int previous = (rank + ranks - 1) % ranks;
  std::vector<Sample> samples;
};

// Throws, and so ends the job: no figure may come from a run that damaged data.
void require_intact(bool intact);

}  // namespace sm_ll::bench
