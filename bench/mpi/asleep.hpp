// Waits that leave the core to others. An MPI that believes in a core for each rank spins in its own waits,
// so with more ranks than cores each of them would cost a time slice.
#pragma once

#include <sys/prctl.h>

#include <span>
#include <thread>

#include "bench/mpi/api.hpp"

namespace sm_ll::bench {

inline void wait_asleep(std::span<MPI_Request> requests,
                        std::chrono::microseconds nap = std::chrono::microseconds(500)) {
  constexpr int kPollsPerNap = 16;
  for (int done = 0, polls = 1; done == 0; ++polls) {
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (polls % kPollsPerNap == 0) std::this_thread::sleep_for(nap);
  }
}

// Open MPI's ranks wait for each other in MPI_Init and MPI_Finalize in naps of 100 us. A hundred of them
// leave no CPU to those that they wait for, unless the kernel may stretch the naps.
template <typename Call>
void with_long_naps(Call call) {
  constexpr unsigned long kSlackNs = 20'000'000;
  prctl(PR_SET_TIMERSLACK, kSlackNs);
  call();
  prctl(PR_SET_TIMERSLACK, 0UL);  // the default
}

inline double mean_asleep(double value, MPI_Comm comm) {
  MPI_Request request{};
  MPI_Iallreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_SUM, comm, &request);
  wait_asleep({&request, 1});
  return value / size_of(comm);
}

}  // namespace sm_ll::bench
