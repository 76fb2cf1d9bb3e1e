// The raw time for a cache line to travel between the cores of two ranks, with no MPI in the way.
// A hypervisor moves cores between cache complexes unseen; this is how a timing learns where they were.
#pragma once

#include <sched.h>

#include <cstdint>

#include "bench/mpi/api.hpp"

namespace sm_ll::bench {

class HopMeter {
 public:
  // Collective. Where two ranks may run on the same cores, gives each its own until destruction.
  explicit HopMeter(MPI_Comm comm);
  HopMeter(const HopMeter&) = delete;
  HopMeter& operator=(const HopMeter&) = delete;
  ~HopMeter();

  // Collective. One way, in nanoseconds; 0 unless the communicator is two ranks on two cores of one host.
  double measure();

 private:
  struct Lines;
  bool take_own_core();
  void share_lines();

  MPI_Comm comm_;
  int rank_;
  cpu_set_t allowed_{};
  Lines* lines_ = nullptr;
  std::uint64_t turn_ = 0;
};

}  // namespace sm_ll::bench
