// What must still move when the pool is empty or a peer is away from MPI.
#include <atomic>

#include "tests/mpi/harness/side_channel.hpp"
#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr int kLocalEagerLimit = 4 * kKiB - (OMPI_MAJOR_VERSION < 5 ? 56 : 80);
constexpr int kSelfEagerLimit = kKiB - 56;

TEST(Eager, SendBeforeReceive) {
  for (const Ring ring : rings()) {
    for (const int size : {0, 8, 256, 257, kSelfEagerLimit, kLocalEagerLimit}) {
      if (size > kSelfEagerLimit && ring.to == rank_in()) continue;
      for (int index = 0; index < 20; ++index) send_checked(size, key_of(index), ring.to);
      for (int index = 0; index < 20; ++index) receive_checked(size, key_of(index), ring.from);
    }
  }
}

TEST(Eager, SendToSelfBeforeReceive) {
  for (int size = 0; size <= kSelfEagerLimit; ++size) {
    send_checked(size, key_of(size), rank_in());
    receive_checked(size, key_of(size), rank_in());
  }
}

TEST(Away, SmallMessageArrivesThoughItsSenderLeftMpi) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 2, "2 ranks on a node");
  SideChannel side(node);
  // Enough rounds for the pair to be given a fast box on the way.
  for (int round = 0; round < 40; ++round) {
    for (const int size : {0, 8, 200, 1000, kLocalEagerLimit}) {
      Transfers transfers(node);
      if (rank_in(node) == 0) {
        if (round % 2 == 0) send_checked(size, 1, 1, 0, node);
        if (round % 2 == 1) transfers.send(size, 1, 1);
        side.stay_outside_until_woken();
        receive_signal(1, node);
      } else if (rank_in(node) == 1) {
        receive_checked(size, 1, 0, 0, node);
        side.wake(0);
        send_signal(0, node);
      }
      transfers.finish();
    }
  }
}

// Rank 1 starts a send that needs an answer and leaves MPI. Rank 0 then makes `sends` small sends to each
// other rank, all away, and only then matches it. Returns how many of those sends completed at once.
int answer_with_an_empty_pool(MPI_Comm node, SideChannel& side, int sends, int size, int answered_size) {
  Transfers transfers(node);
  int completed = 0;
  MPI_Barrier(node);
  if (rank_in(node) == 0) {
    MPI_Probe(1, 1, node, MPI_STATUS_IGNORE);
    for (int peer = 1; peer < size_of(node); ++peer) receive_signal(peer, node);
    for (int index = 0; index < sends; ++index) {
      for (int peer = 1; peer < size_of(node); ++peer) {
        MPI_Request& request = transfers.send(size, key_of(index), peer);
        if (peer == 1 && completed == index && is_complete(request)) ++completed;
      }
    }
    is_complete(transfers.receive(answered_size, 1, 1, 1));
    for (int peer = 1; peer < size_of(node); ++peer) side.wake(peer);
  } else {
    if (rank_in(node) == 1) transfers.send(answered_size, 1, 0, 1, MPI_Issend);
    send_signal(0, node);
    side.stay_outside_until_woken();
    for (int index = 0; index < sends; ++index) transfers.receive(size, key_of(index), 0);
  }
  transfers.finish();
  // No other send of rank 0 may come to the rescue of an answer that was dropped.
  if (rank_in(node) == 1) send_signal(0, node);
  if (rank_in(node) == 0) receive_signal(1, node);
  MPI_Bcast(&completed, 1, MPI_INT, 0, node);
  return completed;
}

TEST(Away, AcknowledgementIsDueWhileThePoolIsEmpty) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 2, "2 ranks on a node");
  SideChannel side(node);
  const uint64_t exhaustions = counter("pool_exhaustions");
  for (const int size : {8, 200, 4000}) {
    for (const int answered_size : {8, 100'000}) {
      const int flood = scaled(size > 200 ? 1000 : 8000);
      const int fit = answer_with_an_empty_pool(node, side, flood, size, answered_size);
      // The hardest case is a pool that is just full, with no send waiting that would retry the answer.
      for (int sends = std::max(fit - 1, 0); sends <= fit + 1; ++sends) {
        begin_step(fmt::format("{} sends of {} bytes before a receive of {}", sends, size, answered_size));
        answer_with_an_empty_pool(node, side, sends, size, answered_size);
      }
    }
  }
  if (claims("pool_exhaustions") && rank_in(node) == 0) {
    EXPECT_GT(counter("pool_exhaustions"), exhaustions);
  }
}

TEST(Away, PeerOutsideMpiDoesNotStallOtherPairs) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 3, "3 ranks on a node");
  SideChannel side(node);
  const int rank = rank_in(node);
  Transfers backlog(node);
  if (rank == 2) side.stay_outside_until_woken();
  Random random(options().seed);
  for (int index = 0; index < scaled(5000); ++index) {
    const int size = random.size_up_to(index % 10 == 0 ? 100'000 : 4000);
    if (rank == 0) backlog.send(size, key_of(index), 2);
    if (rank == 2) backlog.receive(size, key_of(index), 0);
  }
  for (int round = 0; rank < 2 && round < 5; ++round) {
    for (const int size : kTypicalSizes) {
      Transfers transfers(node);
      transfers.send(size, key_of(rank), 1 - rank);
      transfers.receive(size, key_of(1 - rank), 1 - rank);
      transfers.finish();
    }
  }
  if (rank == 0) side.wake(2);
  backlog.finish();
}

TEST(PassiveTarget, PutsAndGetsNeedNoHelpFromTheirTarget) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 2, "2 ranks on a node");
  constexpr int kBytes = 100'000;
  Payload memory = Payload::blank(kBytes);
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(memory.data(), kBytes, 1, MPI_INFO_NULL, node, &window);
  SideChannel side(node);
  if (rank_in(node) == 1) side.stay_outside_until_woken();
  for (int round = 0; rank_in(node) == 0 && round < 100; ++round) {
    for (const int size : {8, 4096, kBytes}) {
      Payload sent = Payload::filled(size, key_of(round, size));
      Payload fetched = Payload::blank(size);
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
      MPI_Put(sent.data(), size, MPI_BYTE, 1, 0, size, MPI_BYTE, window);
      MPI_Win_flush(1, window);
      MPI_Get(fetched.data(), size, MPI_BYTE, 1, 0, size, MPI_BYTE, window);
      MPI_Win_unlock(1, window);
      fetched.require_holds(key_of(round, size));
    }
  }
  if (rank_in(node) == 0) side.wake(1);
  MPI_Win_free(&window);
  // The target has now seen the requests that were taken back, and must have ignored them.
  if (rank_in(node) == 1) memory.require_holds(key_of(99, kBytes));
}

TEST(PassiveTarget, RequestsThatWereTakenBackLeaveRoomForMessages) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 2, "2 ranks on a node");
  constexpr int kBytes = 16 * kKiB;
  Payload memory = Payload::blank(kBytes);
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(memory.data(), kBytes, 1, MPI_INFO_NULL, node, &window);
  SideChannel side(node);
  if (rank_in(node) == 1) {
    side.stay_outside_until_woken();
    receive_checked(8, 1, 0, 0, node);
  } else if (rank_in(node) == 0) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
    for (int round = 0; round < 10'000; ++round) {
      MPI_Put(memory.data(), kBytes, MPI_BYTE, 1, 0, kBytes, MPI_BYTE, window);
      MPI_Win_flush(1, window);
    }
    MPI_Win_unlock(1, window);
    send_checked(8, 1, 1, 0, node);
    side.wake(1);
  }
  MPI_Win_free(&window);
}

TEST(PassiveTarget, MayLeaveMpiAfterAPutThoughItHasSendsQueued) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 2, "2 ranks on a node");
  const int rank = rank_in(node);
  int landed = 0;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&landed, sizeof(landed), 1, MPI_INFO_NULL, node, &window);
  MPI_Win_lock_all(0, window);
  SideChannel side(node);
  for (int round = 1; round <= 5; ++round) {
    Transfers backlog(node);
    for (int index = 0; rank == 1 && index < 5000; ++index) backlog.send(kKiB, key_of(index), 0);
    if (rank == 1) {
      side.wake(0);
      while (std::atomic_ref(landed) != round) has_arrived(0, kSignalTag, node);
      side.stay_outside_until_woken();
    } else if (rank == 0) {
      side.stay_outside_until_woken();
      MPI_Put(&round, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
      MPI_Win_flush(1, window);
      side.wake(1);
    }
    for (int index = 0; rank == 0 && index < 5000; ++index) backlog.receive(kKiB, key_of(index), 1);
    backlog.finish();
    MPI_Barrier(node);
  }
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

TEST(LaneAway, ManyPeersOutsideMpiDoNotStallAnother) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 7, "7 ranks on a node");
  SideChannel side(node);
  const int rank = rank_in(node);
  Transfers backlog(node);
  if (rank > 1) side.stay_outside_until_woken();
  for (int absent = 2; absent < size_of(node); ++absent) {
    for (int index = 0; index < 10; ++index) {
      if (rank == 0) backlog.send(4000, key_of(index), absent);
      if (rank == absent) backlog.receive(4000, key_of(index), 0);
    }
  }
  for (const int size : kTypicalSizes) {
    if (rank == 0) send_checked(size, 1, 1, 0, node);
    if (rank == 1) receive_checked(size, 1, 0, 0, node);
  }
  for (int absent = 2; rank == 0 && absent < size_of(node); ++absent) side.wake(absent);
  backlog.finish();
}

// More than twice the range of ob1's 16-bit sequence numbers.
constexpr int kManySends = 140'000;

void send_numbers(int peer, int count, const std::function<int(int)>& tag_of) {
  std::vector<int> numbers(static_cast<size_t>(count));
  std::vector<MPI_Request> requests;
  int index = 0;
  for (int& number : numbers) {
    number = index++;
    MPI_Isend(&number, 1, MPI_INT, peer, tag_of(number), MPI_COMM_WORLD, &requests.emplace_back());
  }
  wait_all(requests);
}

void receive_number(int peer, int tag, int expected) {
  int number = -1;
  MPI_Recv(&number, 1, MPI_INT, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  require(number == expected, "message {} came in place of {}", number, expected);
}

TEST(Backlog, ManySendsToAReceivingPeerKeepTheirOrder) {
  SM_LL_NEEDS_RANKS(2);
  const int count = scaled(kManySends);
  for_each_pair([&](Pair pair) {
    if (pair.leads) return send_numbers(pair.peer, count, [](int) { return 0; });
    for (int index = 0; index < count; ++index) receive_number(pair.peer, 0, index);
  });
}

TEST(Backlog, LastIsWantedFirst) {
  SM_LL_NEEDS_RANKS(2);
  const int last = scaled(kManySends) - 1;
  for_each_pair([&](Pair pair) {
    if (pair.leads)
      return send_numbers(pair.peer, last + 1, [&](int index) { return index == last ? 1 : 0; });
    receive_number(pair.peer, 1, last);
    for (int index = 0; index < last; ++index) receive_number(pair.peer, 0, index);
  });
}

// A search through the waiting messages would take 10^10 steps here.
TEST(Lane, ManyTagsAreWantedInReverse) {
  SM_LL_NEEDS_RANKS(2);
  const int count = scaled(kManySends);
  for_each_pair([&](Pair pair) {
    if (pair.leads) return send_numbers(pair.peer, count, [](int index) { return index; });
    for (int index = count - 1; index >= 0; --index) receive_number(pair.peer, index, index);
  });
}

}  // namespace
}  // namespace sm_ll::mpi_test
