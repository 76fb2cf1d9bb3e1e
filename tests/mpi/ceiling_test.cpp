// The ceiling on unexpected data. It stays raised, so each of these tests needs a job of its own.
#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

void flood(int peer, int messages) {
  for (int index = 0; index < messages; ++index) send_checked(kKiB, key_of(index), peer);
}

void drain(int peer, int messages) {
  for (int index = 0; index < messages; ++index) receive_checked(kKiB, key_of(index), peer);
}

uint64_t raises_in_job() {
  uint64_t raises = counter("ceiling_raises");
  MPI_Allreduce(MPI_IN_PLACE, &raises, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return raises;
}

// Six times the default ceiling.
constexpr int kPastTheCeiling = 3000;

TEST(Ceiling, FloodReachesAPlateau) {
  SM_LL_NEEDS_RANKS(2);
  constexpr int kBatches = 100;
  const int batch = scaled(2000);
  for_each_pair([&](Pair pair) {
    const int64_t before = private_bytes();
    if (!pair.leads) require(!signal_arrives_within(1), "a signal came that nobody sent");
    for (int done = 0; done < kBatches; ++done) {
      pair.leads ? flood(pair.peer, batch) : drain(pair.peer, batch);
      EXPECT_LE(private_bytes() - before, 2 * kMiB);
    }
  });
  EXPECT_EQ(raises_in_job(), 0U) << "a receiver that polls for a second is not stuck";
}

// Run with a stall time longer than the watchdog's: only the proof of the cycle can end these waits.
TEST(Ceiling, LocalCycleGivesWayAtOnceAndOnlyOnce) {
  const Ring ring = rings()[0];
  const auto iterate = [&] {
    flood(ring.to, scaled(100'000));
    drain(ring.from, scaled(100'000));
    return raises_in_job();
  };
  // A rank that finishes its flood first drains its peer's, so ceilings can still rise in a later iteration.
  // Doubling from 512 KiB to 256 MiB bounds the raises of all iterations together.
  uint64_t raises = 0;
  for (int iteration = 0; iteration < 4; ++iteration) raises = iterate();
  EXPECT_LE(raises, 9U * static_cast<unsigned>(size_of()));
}

TEST(Ceiling, PollingReceiverPaysOnce) {
  SM_LL_NEEDS_RANKS(2);
  const auto iterate = [] {
    if (rank_in() == 0) {
      flood(1, kPastTheCeiling);
      send_signal(1);
    } else if (rank_in() == 1) {
      require(signal_arrives_within(options().watchdog_seconds), "the flood's end never came");
      receive_signal(0);
      drain(0, kPastTheCeiling);
    }
    return raises_in_job();
  };
  const uint64_t first = iterate();
  EXPECT_LE(first, 4U) << "the ceiling must grow geometrically";
  for (int iteration = 0; iteration < 3; ++iteration) EXPECT_EQ(iterate(), first);
}

TEST(Ceiling, OtherTrafficIsNoSignOfProgress) {
  SM_LL_NEEDS_RANKS(3);
  constexpr int kBeatTag = 1;
  if (rank_in() == 0) {
    flood(1, kPastTheCeiling);
    send_signal(1);
  }
  for (int is_over = 0; is_over == 0 && (rank_in() == 1 || rank_in() == 2);) {
    if (rank_in() == 2) {
      sleep_for(0.05);
      send_checked(8, 1, 1, kBeatTag);
      MPI_Recv(&is_over, 1, MPI_INT, 1, kBeatTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (has_arrived(2, kBeatTag)) {
      receive_checked(8, 1, 2, kBeatTag);
      is_over = has_arrived(0, kSignalTag) ? 1 : 0;
      MPI_Send(&is_over, 1, MPI_INT, 2, kBeatTag, MPI_COMM_WORLD);
    }
  }
  if (rank_in() == 1) {
    receive_signal(0);
    drain(0, kPastTheCeiling);
  }
}

// Rank 1 takes rank 0's flood only after word from the last rank, which waits for the flood's end.
TEST(Ceiling, CycleThroughTheLastRank) {
  SM_LL_NEEDS_RANKS(3);
  const int last = size_of() - 1;
  if (rank_in() == 0) {
    flood(1, kPastTheCeiling);
    send_signal(last);
  } else if (rank_in() == last) {
    receive_signal(0);
    send_signal(1);
  } else if (rank_in() == 1) {
    receive_signal(last);
    drain(0, kPastTheCeiling);
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
