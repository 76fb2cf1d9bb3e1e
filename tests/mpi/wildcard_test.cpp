// MPI_ANY_SOURCE where the senders are on several nodes, and what that means for other receives and probes.
#include <atomic>

#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

// The last rank is on another node than rank 0 if any is, and rank 1 is on the same if any is.
int farthest() { return size_of() - 1; }

void send_number(int number, int to, int tag) { MPI_Send(&number, 1, MPI_INT, to, tag, MPI_COMM_WORLD); }

int receive_number(int from, int tag, MPI_Status* status = MPI_STATUS_IGNORE) {
  int number = -1;
  MPI_Recv(&number, 1, MPI_INT, from, tag, MPI_COMM_WORLD, status);
  return number;
}

TEST(Wildcards, PersistentReceivesKeepTheirPlaceBehindOne) {
  for (const Ring ring : rings()) {
    std::array<int, 3> numbers{};
    std::vector<MPI_Request> requests(3);
    for (size_t index = 0; index < 3; ++index) {
      MPI_Recv_init(&numbers[index], 1, MPI_INT, index == 1 ? MPI_ANY_SOURCE : ring.from, 0, MPI_COMM_WORLD,
                    &requests[index]);
    }
    for (int round = 0; round < 20; ++round) {
      for (MPI_Request& request : requests) MPI_Start(&request);
      if (round % 2 == 0) MPI_Barrier(MPI_COMM_WORLD);
      for (int index = 0; index < 3; ++index) send_number(3 * round + index, ring.to, 0);
      MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
      ASSERT_EQ(numbers, (std::array{3 * round, 3 * round + 1, 3 * round + 2}));
    }
    for (MPI_Request& request : requests) MPI_Request_free(&request);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(Wildcards, ManyTagsAreFoundBehindAMessageThatNoneAccepts) {
  constexpr int kTags = 100;
  for (const Ring ring : rings()) {
    Transfers transfers;
    for (int tag = 0; tag < kTags; ++tag) transfers.receive(tag * 500, key_of(tag), MPI_ANY_SOURCE, tag);
    send_number(7, ring.to, kTags);
    for (int tag = kTags; tag-- > 0;) transfers.send(tag * 500, key_of(tag), ring.to, tag);
    transfers.finish();
    EXPECT_EQ(receive_number(ring.from, kTags), 7);
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(Wildcards, ProbesPassOverTheMessageOfAnEarlierOne) {
  for (const Ring ring : rings()) {
    for (int round = 0; round < 20; ++round) {
      Transfers transfers;
      transfers.receive(10, 1, MPI_ANY_SOURCE, 0);
      transfers.send(10, 1, ring.to);
      transfers.send(20, 2, ring.to);
      const int source = round % 4 < 2 ? ring.from : MPI_ANY_SOURCE;
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      round % 2 == 0 ? MPI_Probe(source, 0, MPI_COMM_WORLD, &status)
                     : MPI_Mprobe(source, 0, MPI_COMM_WORLD, &message, &status);
      ASSERT_EQ(byte_count(status), 20);
      Payload in = Payload::blank(20);
      round % 2 == 0 ? MPI_Recv(in.data(), 20, MPI_BYTE, ring.from, 0, MPI_COMM_WORLD, &status)
                     : MPI_Mrecv(in.data(), 20, MPI_BYTE, &message, &status);
      in.require_holds(2);
      transfers.finish();
    }
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(Wildcards, ReceivesBehindACancelledOneGoOn) {
  for (const Ring ring : rings()) {
    MPI_Request wildcard = MPI_REQUEST_NULL;
    MPI_Irecv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &wildcard);
    Transfers transfers;
    for (const int size : kTypicalSizes) transfers.receive(size, key_of(size), ring.from);
    MPI_Cancel(&wildcard);
    MPI_Wait(&wildcard, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    for (const int size : kTypicalSizes) transfers.send(size, key_of(size), ring.to);
    transfers.finish();
  }
}

TEST(Wildcards, AreServedDuringABlockingSend) {
  for (const Ring ring : rings()) {
    Transfers transfers;
    transfers.receive(100, 1, MPI_ANY_SOURCE);
    MPI_Ssend(Payload::filled(100, 1).data(), 100, MPI_BYTE, ring.to, 0, MPI_COMM_WORLD);
    transfers.finish();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(Wildcards, AreServedDuringALoopOfProbes) {
  for_each_pair([](Pair pair) {
    if (pair.leads) {
      receive_signal(pair.peer);
      MPI_Ssend(Payload::filled(100, 1).data(), 100, MPI_BYTE, pair.peer, 0, MPI_COMM_WORLD);
      return send_number(0, pair.peer, 1);
    }
    Transfers transfers;
    transfers.receive(100, 1, MPI_ANY_SOURCE);
    send_signal(pair.peer);
    MPI_Message message = MPI_MESSAGE_NULL;
    for (int found = 0; found == 0;)
      MPI_Improbe(pair.peer, 1, MPI_COMM_WORLD, &found, &message, MPI_STATUS_IGNORE);
    int number = -1;
    MPI_Mrecv(&number, 1, MPI_INT, &message, MPI_STATUS_IGNORE);
    EXPECT_EQ(number, 0);
    transfers.finish();
  });
}

TEST(MixedWildcards, LocalMessagesDoNotStarveARemoteOne) {
  SM_LL_NEEDS_RANKS(3);
  constexpr int kLocal = 200;
  if (rank_in() == farthest()) send_number(0, 0, 0);
  for (int index = 0; rank_in() == 1 && index <= kLocal; ++index) send_number(index, 0, index / kLocal);
  if (rank_in() != 0) return;
  receive_number(1, 1);
  MPI_Probe(farthest(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  for (int index = 0; index <= kLocal; ++index) {
    // A program may count on the receive getting what the probe has seen.
    MPI_Status probed;
    MPI_Status received;
    MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &probed);
    receive_number(MPI_ANY_SOURCE, 0, &received);
    ASSERT_EQ(received.MPI_SOURCE, probed.MPI_SOURCE);
    ASSERT_TRUE(received.MPI_SOURCE == 1 || index < 20) << "it came as number " << index;
  }
}

TEST(MixedWildcards, LaneCarriesExactlyTheMessagesWithinANode) {
  const int local = size_of(Communicator::node());
  ASSERT_LT(local, size_of());
  const uint64_t before = counter("lane_messages");
  Transfers transfers;
  for (int peer = 0; peer < size_of(); ++peer) {
    transfers.receive(100, key_of(rank_in()), MPI_ANY_SOURCE);
    transfers.send(100, key_of(peer), peer);
  }
  transfers.finish();
  EXPECT_EQ(counter("lane_messages") - before, static_cast<uint64_t>(local));
}

// Returns false if the receive was cancelled in time.
bool receive_somehow(Random& random, std::array<int, 2>& message) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Message handle = MPI_MESSAGE_NULL;
  MPI_Status status;
  int flag = 0;
  const int source = random.one_in(2) ? MPI_ANY_SOURCE : random.below(size_of());
  if (random.one_in(3)) {
    MPI_Improbe(source, 0, MPI_COMM_WORLD, &flag, &handle, &status);
    if (flag != 0) MPI_Mrecv(message.data(), 2, MPI_INT, &handle, &status);
    return flag != 0;
  }
  // Cancelling a receive that it holds itself races in ob1.
  MPI_Irecv(message.data(), 2, MPI_INT, MPI_ANY_SOURCE, random.one_in(2) ? MPI_ANY_TAG : 0, MPI_COMM_WORLD,
            &request);
  for (int tries = random.below(20); tries > 0 && flag == 0; --tries) MPI_Test(&request, &flag, &status);
  if (flag != 0) return true;
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  MPI_Test_cancelled(&status, &flag);
  return flag == 0;
}

TEST(Threads, WildcardsAndCancelsShareOutMessagesOnceEach) {
  SM_LL_NEEDS_THREADS();
  const int each = scaled(2000);
  std::vector<std::atomic<bool>> seen(static_cast<size_t>(each * size_of()));
  std::atomic<int> left = each * size_of();
  in_threads(4, [&](int thread) {
    for (int index = 0; thread == 0 && index < each * size_of(); ++index) {
      const std::array message{rank_in(), index / size_of()};
      MPI_Send(message.data(), 2, MPI_INT, index % size_of(), 0, MPI_COMM_WORLD);
    }
    Random random(key_of(options().seed, rank_in(), thread));
    std::vector<int> last(static_cast<size_t>(size_of()), -1);
    for (std::array<int, 2> message{}; left > 0;) {
      if (!receive_somehow(random, message)) continue;
      const auto [from, number] = message;
      require(number > std::exchange(last.at(static_cast<size_t>(from)), number), "{} from {} came late",
              number, from);
      const int place = from * each + number;
      require(!seen.at(static_cast<size_t>(place)).exchange(true), "{} from {} came twice", number, from);
      --left;
    }
  });
}

// Each sender's messages are counted out between a named and a wildcard receiver, so a theft shows as a hang.
TEST(Threads, NamedReceivesAndWildcardsDoNotRobEachOther) {
  SM_LL_NEEDS_THREADS();
  const Ring ring = rings().back();
  const int each = scaled(2000);
  std::atomic<int64_t> sum = 0;
  in_threads(4, [&](int thread) {
    for (int index = 0; thread == 0 && index < 3 * each; ++index) send_number(index, ring.to, 0);
    for (int done = 0, last = -1; thread != 0 && done < each; ++done) {
      const int number = receive_number(thread == 1 ? ring.from : MPI_ANY_SOURCE, 0);
      require(number > std::exchange(last, number), "message {} came late", number);
      sum += number;
    }
  });
  EXPECT_EQ(sum, int64_t{3} * each * (3 * each - 1) / 2);
}

}  // namespace
}  // namespace sm_ll::mpi_test
