// Long waits sleep, and no wake-up is lost. How fast a rank wakes is a matter for the benchmarks.
#include <unistd.h>

#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

// Rank 0 waits for the last rank, which comes only a while after it has seen rank 0 asleep. A spinning wait
// would take a core's fair share, far more. All ranks must share one /proc.
void require_sleeps(const char* name, const std::function<void()>& wait, const std::function<void()>& come) {
  const int late = size_of() - 1;
  begin_step(name);
  MPI_Barrier(MPI_COMM_WORLD);
  int waiter = getpid();
  if (rank_in() == late) {
    MPI_Recv(&waiter, 1, MPI_INT, 0, kSignalTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    while (!is_asleep(waiter)) sleep_for(0.001);
    sleep_for(0.4);
    come();
  } else if (rank_in() == 0) {
    MPI_Send(&waiter, 1, MPI_INT, late, kSignalTag, MPI_COMM_WORLD);
    const uint64_t naps = counter("naps");
    const double started = now();
    const double before = cpu_seconds();
    wait();
    EXPECT_LT(cpu_seconds() - before, 0.15 * (now() - started));
    EXPECT_GT(counter("naps"), naps);
  }
}

TEST(Sleep, PointToPointWaits) {
  SM_LL_NEEDS_RANKS(2);
  const int late = size_of() - 1;
  const auto send = [] { send_checked(8, 1, 0); };
  const auto wait_with = [](const std::function<void(MPI_Request*)>& complete) {
    return [complete] {
      Transfers transfers;
      complete(&transfers.receive(8, 1, MPI_ANY_SOURCE));
      transfers.finish();
    };
  };
  int index = 0;
  int count = 0;
  require_sleeps("MPI_Recv", [&] { receive_checked(8, 1, late); }, send);
  require_sleeps("MPI_Send", [&] { send_checked(kMiB, 1, late); }, [] { receive_checked(kMiB, 1, 0); });
  require_sleeps(
      "MPI_Probe",
      [&] {
        MPI_Probe(late, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        receive_checked(8, 1, late);
      },
      send);
  require_sleeps("MPI_Wait", wait_with([](MPI_Request* one) { MPI_Wait(one, MPI_STATUS_IGNORE); }), send);
  require_sleeps("MPI_Waitall", wait_with([](MPI_Request* one) { MPI_Waitall(1, one, MPI_STATUSES_IGNORE); }),
                 send);
  require_sleeps("MPI_Waitany",
                 wait_with([&](MPI_Request* one) { MPI_Waitany(1, one, &index, MPI_STATUS_IGNORE); }), send);
  require_sleeps(
      "MPI_Waitsome",
      wait_with([&](MPI_Request* one) { MPI_Waitsome(1, one, &count, &index, MPI_STATUSES_IGNORE); }), send);
}

TEST(Sleep, CollectiveWaits) {
  SM_LL_NEEDS_RANKS(2);
  const auto allreduce = [] {
    int sum = 1;
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    EXPECT_EQ(sum, size_of());
  };
  const std::function<void()> calls[] = {[] { MPI_Barrier(MPI_COMM_WORLD); }, allreduce};
  for (const auto& call : calls) {
    require_sleeps("a collective", call, call);
    if (rank_in() != 0 && rank_in() != size_of() - 1) call();
  }
}

TEST(Sleep, TestsAndProbesNeverDo) {
  Transfers transfers;
  MPI_Request& request = transfers.receive(8, 1, MPI_ANY_SOURCE);
  const uint64_t naps = counter("naps");
  for (const double end = now() + 0.2; now() < end;) {
    require(!is_complete(request) && !has_arrived(MPI_ANY_SOURCE, 1), "a message came that nobody sent");
  }
  EXPECT_EQ(counter("naps"), naps);
  send_checked(8, 1, rank_in());
  transfers.finish();
}

// Pauses of all lengths up to 2 ms catch the peer spinning, yielding, about to sleep and asleep.
TEST(Waking, AfterPausesOfEveryLength) {
  SM_LL_NEEDS_RANKS(2);
  Random own(key_of(options().seed, rank_in()));
  const auto pause = [&] {
    const double end = now() + own.size_up_to(2000) * 1e-6;
    while (now() < end) {
    }
  };
  for_each_pair([&](Pair pair) {
    Random shared(options().seed);
    for (int round = 0; round < scaled(1000); ++round) {
      const int size = shared.size_up_to(100'000);
      pause();
      pair.leads == (round % 2 == 0) ? send_checked(size, key_of(round), pair.peer)
                                     : receive_checked(size, key_of(round), pair.peer);
    }
  });
  for (int round = 0; round < scaled(500); ++round) {
    pause();
    int value = rank_in() == round % size_of() ? round : -1;
    if (round % 3 == 0) MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    if (round % 3 != 0) MPI_Bcast(&value, 1, MPI_INT, round % size_of(), MPI_COMM_WORLD);
    EXPECT_EQ(value, round);
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
