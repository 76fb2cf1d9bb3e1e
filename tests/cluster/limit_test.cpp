// Ranks with far more peers than queue pairs. Part of mpi_tests; needs btl_openib_max_queue_pairs 2, and four
// ranks on each guest.
#include "tests/cluster/flags.hpp"
#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr uint64_t kLimit = 2;

// After the seeded model, which comes earlier in the same job.
TEST(FewQueuePairs, AllToAllLoop) {
  for (const int count : {1, 500, 3, 6000}) {
    run_checked({.kind = Collective::kAlltoall, .count = count, .key = key_of(count)}, MPI_COMM_WORLD);
  }
  EXPECT_EQ(counter("btl_openib_peak_queue_pairs"), kLimit);
}

// Each of rank 0's links is closed for the next, while no other rank is in MPI.
TEST(FewQueuePairs, CloseWhileThePeerIsOutsideMpi) {
  constexpr int kMessages = 6;
  const auto size = [](int index) { return index % 2 == 0 ? 8 : 3000; };
  if (rank_in() == 0) {
    for (int index = 0; index < kMessages; ++index) {
      for (int peer = 4; peer < 8; ++peer) send_checked(size(index), key_of(index, peer), peer);
    }
    raise_flag("sent");
  }
  stay_outside_until("sent");
  for (int index = 0; rank_in() >= 4 && index < kMessages; ++index) {
    receive_checked(size(index), key_of(index, rank_in()), 0);
  }
  EXPECT_EQ(counter("btl_openib_peak_queue_pairs"), kLimit);
}

// Ranks 4 and 5 run out of receive buffers outside MPI, so neither of rank 0's links can close.
TEST(FewQueuePairs, StuckLinksDoNotHoldUpAThirdPeer) {
  constexpr int kMessages = 965;  // one more than the small buffers
  if (rank_in() == 4) raise_flag("4 has left");
  if (rank_in() == 5) raise_flag("5 has left");
  if (rank_in() == 0) {
    stay_outside_until("4 has left");
    stay_outside_until("5 has left");
    for (int index = 0; index < kMessages; ++index) {
      for (const int peer : {4, 5}) send_checked(8, key_of(index), peer);
    }
    send_checked(8, 1, 6);
    EXPECT_GT(counter("btl_openib_peak_queue_pairs"), kLimit);
    raise_flag("passed");
  }
  stay_outside_until("passed");
  if (rank_in() == 6) receive_checked(8, 1, 0);
  for (int index = 0; (rank_in() == 4 || rank_in() == 5) && index < kMessages; ++index) {
    receive_checked(8, key_of(index), 0);
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
