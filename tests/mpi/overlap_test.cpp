// What stock Open MPI does while a rank computes. Here that rank stays outside MPI until the other is done,
// so a message that waits for it hangs the test.
#include "tests/mpi/harness/side_channel.hpp"
#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

class Overlap : public testing::Test {
 protected:
  const int rank_ = rank_in();
  SideChannel side_{MPI_COMM_WORLD};
};

TEST_F(Overlap, AFewSmallSendsToEachComputingRankReturnAtOnce) {
  SM_LL_NEEDS_RANKS(3);
  for (const int size : {8, 200}) {
    if (rank_ > 1) {
      send_signal(0);
      side_.stay_outside_until_woken();
    }
    for (int peer = 2; rank_ == 0 && peer < size_of(); ++peer) receive_signal(peer);
    for (int index = 0; index < 4; ++index) {
      for (int peer = 2; rank_ == 0 && peer < size_of(); ++peer) send_checked(size, key_of(index), peer);
      if (rank_ > 1) receive_checked(size, key_of(index), 0);
    }
    for (const int other_size : kTypicalSizes) {
      if (rank_ == 0) send_checked(other_size, 1, 1);
      if (rank_ == 1) receive_checked(other_size, 1, 0);
    }
    for (int peer = 2; rank_ == 0 && peer < size_of(); ++peer) side_.wake(peer);
  }
}

TEST_F(Overlap, AsManyIsendsAsOnStockArriveWhileTheirSenderComputes) {
  SM_LL_NEEDS_RANKS(2);
  for (const int size : kTypicalSizes) {
    const int count = size > 10'000 ? scaled(100) : 512;
    Transfers transfers;
    if (rank_ == 0) {
      for (int index = 0; index < count; ++index) transfers.send(size, key_of(index), 1);
      side_.wake(1);
      side_.stay_outside_until_woken();
    } else if (rank_ == 1) {
      side_.stay_outside_until_woken();
      for (int index = 0; index < count; ++index) transfers.receive(size, key_of(index), 0);
      transfers.finish();
      side_.wake(0);
    }
    transfers.finish();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// More than the pool holds. Whichever of them wait for the receiver, none may stay behind once it has
// returned.
TEST_F(Overlap, BlockingSendsArriveThoughTheirSenderNeverCallsAgain) {
  SM_LL_NEEDS_RANKS(2);
  constexpr int kMessages = 2000;
  for (const int size : {8, 200, 4000}) {
    if (rank_ == 1) sleep_for(0.02);
    for (int index = 0; rank_ < 2 && index < kMessages; ++index)
      rank_ == 0 ? send_checked(size, key_of(index), 1) : receive_checked(size, key_of(index), 0);
    if (rank_ == 0) side_.stay_outside_until_woken();
    if (rank_ == 1) side_.wake(0);
  }
}

TEST_F(Overlap, AnIsendToEveryRankArrivesWhileItsSenderComputes) {
  for (const int size : {4000, 16 * kKiB, 64 * kKiB}) {
    Transfers transfers;
    for (int peer = 1; rank_ == 0 && peer < size_of(); ++peer) transfers.send(size, key_of(peer), peer);
    for (int peer = 1; rank_ == 0 && peer < size_of(); ++peer) side_.wake(peer);
    for (int peer = 1; rank_ == 0 && peer < size_of(); ++peer) side_.stay_outside_until_woken();
    if (rank_ != 0) {
      side_.stay_outside_until_woken();
      receive_checked(size, key_of(rank_), 0);
      side_.wake(0);
    }
    transfers.finish();
  }
}

// The short exchange starts the transfer. The receive buffer has gaps, or not.
TEST_F(Overlap, ATransferThatHasBegunEndsWithoutItsSender) {
  SM_LL_NEEDS_RANKS(2);
  constexpr int kWords = 500'000;
  MPI_Datatype spread = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spread);
  MPI_Type_commit(&spread);
  for (size_t round = 0; rank_ < 2 && round < 8; ++round) {
    const size_t stride = rank_ == 1 ? 1 + round % 2 : 1;
    std::vector<int> words(stride * kWords);
    for (int word = 0; rank_ == 0 && word < kWords; ++word) words[static_cast<size_t>(word)] = word;
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank_ == 0) {
      receive_signal(1);
      MPI_Isend(words.data(), kWords, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
      send_signal(1);
      receive_signal(1);
      side_.stay_outside_until_woken();
    } else {
      MPI_Irecv(words.data(), kWords, stride == 1 ? MPI_INT : spread, 0, 0, MPI_COMM_WORLD, &request);
      send_signal(0);
      receive_signal(0);
      send_signal(0);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (rank_ == 1) side_.wake(0);
    for (int word = 0; word < kWords; ++word) ASSERT_EQ(words[stride * static_cast<size_t>(word)], word);
  }
  MPI_Type_free(&spread);
}

TEST_F(Overlap, ASendEndsThoughItsReceiverComputesAfterTheMatch) {
  SM_LL_NEEDS_RANKS(2);
  for (int round = 0; round < 5; ++round) {
    Transfers transfers;
    if (rank_ == 0) {
      send_checked(2 * kMiB, key_of(round), 1);
      side_.wake(1);
    } else if (rank_ == 1) {
      MPI_Probe(0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      transfers.receive(2 * kMiB, key_of(round), 0);
      side_.stay_outside_until_woken();
    }
    transfers.finish();
  }
}

// Rank 1's answer to the buffered send must get past its own sends, which have taken all their room.
TEST_F(Overlap, ACompletionNoticeDoesNotWaitBehindData) {
  SM_LL_NEEDS_RANKS(2);
  constexpr int kBytes = 100'000;
  const BsendSpace space(kBytes + MPI_BSEND_OVERHEAD);
  Transfers transfers;
  if (rank_ == 1) side_.stay_outside_until_woken();
  for (int index = 0; rank_ == 1 && index < 1000; ++index) transfers.send(16 * kKiB, key_of(index), 0);
  for (int round = 0; round < 2 && rank_ < 2; ++round) {
    Payload payload = Payload::filled(kBytes, key_of(round));
    if (rank_ == 0) {
      MPI_Bsend(payload.data(), kBytes, MPI_BYTE, 1, 1, MPI_COMM_WORLD);
      side_.wake(1);
      if (round == 0) side_.stay_outside_until_woken();
      continue;
    }
    receive_checked(kBytes, key_of(round), 0, 1);
    if (round == 0) side_.wake(0), side_.stay_outside_until_woken();
  }
  for (int index = 0; rank_ == 0 && index < 1000; ++index) transfers.receive(16 * kKiB, key_of(index), 1);
  transfers.finish();
}

TEST_F(Overlap, OneTestTakesAllThatIsReady) {
  SM_LL_NEEDS_RANKS(2);
  Transfers transfers;
  for (int index = 0; index < 200; ++index) {
    const int size = index % 50 == 0 ? kMiB : index * 30;
    if (rank_ == 0) transfers.send(size, key_of(index), 1);
    if (rank_ == 1) transfers.receive(size, key_of(index), 0);
  }
  if (rank_ == 0) {
    side_.wake(1);
    side_.stay_outside_until_woken();
  } else if (rank_ == 1) {
    side_.stay_outside_until_woken();
    has_arrived(0, kSignalTag);
    for (MPI_Request request : transfers.requests()) {
      int is_done = 0;
      MPI_Request_get_status(request, &is_done, MPI_STATUS_IGNORE);
      EXPECT_NE(is_done, 0);
    }
    side_.wake(0);
  }
  transfers.finish();
}

}  // namespace
}  // namespace sm_ll::mpi_test
