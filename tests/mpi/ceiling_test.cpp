// The limit on unexpected data. It remembers what a sender needed, so each test is a job of its own.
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

// What a program may need without a long wait, and more.
constexpr int kWithinTheLimit = 16 * kKiB - 100;
constexpr int kPastTheLimit = 20 * kKiB;

// The receiver polls between its receives, which would bring in all that the sender has.
TEST(Ceiling, FloodToASlowReceiverStaysSmall) {
  SM_LL_NEEDS_RANKS(2);
  const int messages = scaled(100'000);
  for_each_pair([&](Pair pair) {
    const int64_t before = private_bytes();
    for (int index = 0; index < messages; ++index) {
      if (pair.leads) {
        send_checked(kKiB, key_of(index), pair.peer);
      } else {
        for (int polls = 0; polls < 3; ++polls) EXPECT_FALSE(has_arrived(pair.peer, kSignalTag));
        receive_checked(kKiB, key_of(index), pair.peer);
      }
      if (index % 1000 == 0) {
        EXPECT_LE(private_bytes() - before, 2 * kMiB);
      }
    }
  });
  EXPECT_EQ(raises_in_job(), 0U);
}

TEST(Ceiling, FloodToAReceiverThatTakesNothingReachesAPlateau) {
  SM_LL_NEEDS_RANKS(2);
  for_each_pair([&](Pair pair) {
    const int64_t before = private_bytes();
    if (!pair.leads) {
      require(!signal_arrives_within(1), "a signal came that nobody sent");
      EXPECT_LE(private_bytes() - before, 24 * kMiB);  // 16 MiB of data, and a record for each message.
    }
    pair.leads ? flood(pair.peer, 3 * kPastTheLimit) : drain(pair.peer, 3 * kPastTheLimit);
  });
  EXPECT_EQ(raises_in_job(), 0U);
}

// Run with a stall time longer than the watchdog's, as are all but the polling ones below.
TEST(Ceiling, BufferingWithinTheLimitNeedsNoProofOfADeadlock) {
  SM_LL_NEEDS_RANKS(3);
  constexpr int kBeatTag = 1;
  for (int iteration = 0; iteration < 2; ++iteration) {
    if (rank_in() == 0) {
      for (int part = 0; part < 4; ++part) {
        flood(1, kWithinTheLimit / 4);
        send_checked(8, 1, 1, kBeatTag);
      }
      send_signal(1);
    } else if (rank_in() == 1) {
      for (int part = 0; part < 4; ++part) {
        while (!has_arrived(0, kBeatTag)) {
        }
        receive_checked(8, 1, 0, kBeatTag);
      }
      receive_signal(0);
      for (int part = 0; part < 4; ++part) drain(0, kWithinTheLimit / 4);
    }
    EXPECT_EQ(raises_in_job(), 0U);
  }
}

// Rank 0 is held at the limit, and stays there until rank 2 has sent all of its messages.
TEST(Ceiling, OnlyTheSenderThatFloodsIsHeldBack) {
  SM_LL_NEEDS_RANKS(3);
  if (rank_in() == 0) flood(1, kPastTheLimit);
  if (rank_in() == 1) {
    require(!signal_arrives_within(0.5), "a signal came that nobody sent");
    send_signal(2);
    require(signal_arrives_within(options().watchdog_seconds), "rank 2 was held back");
    receive_signal(2);
    drain(2, 100);
    drain(0, kPastTheLimit);
  }
  if (rank_in() == 2) {
    receive_signal(1);
    flood(1, 100);
    send_signal(1);
  }
  EXPECT_EQ(raises_in_job(), 0U);
}

TEST(Ceiling, LocalCycleGivesWayAtOnce) {
  const Ring ring = rings()[0];
  flood(ring.to, kPastTheLimit);
  drain(ring.from, kPastTheLimit);
  EXPECT_LE(raises_in_job(), static_cast<unsigned>(size_of()));
}

TEST(Ceiling, PollingReceiverGivesWayAndComesBackDown) {
  SM_LL_NEEDS_RANKS(2);
  for (uint64_t iteration = 1; iteration <= 2; ++iteration) {
    if (rank_in() == 0) {
      flood(1, kPastTheLimit);
      send_signal(1);
    } else if (rank_in() == 1) {
      require(signal_arrives_within(options().watchdog_seconds), "the flood's end never came");
      receive_signal(0);
      drain(0, kPastTheLimit);
    }
    EXPECT_EQ(raises_in_job(), iteration);
  }
}

TEST(Ceiling, OtherTrafficIsNoSignOfProgress) {
  SM_LL_NEEDS_RANKS(3);
  constexpr int kBeatTag = 1;
  if (rank_in() == 0) {
    flood(1, kPastTheLimit);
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
    drain(0, kPastTheLimit);
  }
}

// Rank 1 takes rank 0's flood only after word from the last rank, which waits for the flood's end.
TEST(Ceiling, CycleThroughTheLastRank) {
  SM_LL_NEEDS_RANKS(3);
  const int last = size_of() - 1;
  if (rank_in() == 0) {
    flood(1, kPastTheLimit);
    send_signal(last);
  } else if (rank_in() == last) {
    receive_signal(0);
    send_signal(1);
  } else if (rank_in() == 1) {
    receive_signal(last);
    drain(0, kPastTheLimit);
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
