#include <atomic>

#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"
#include "tests/mpi/models/traffic_model.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr int kThreads = 3;

void in_threads_with_own_communicators(const std::function<void(uint64_t key, MPI_Comm)>& body) {
  std::vector<Communicator> comms;
  while (comms.size() < kThreads) comms.push_back(Communicator::duplicate());
  in_threads(kThreads,
             [&](int thread) { body(key_of(options().seed, thread), comms[static_cast<size_t>(thread)]); });
}

// Half the threads only send and half only receive, with blocking calls, so a thread that sleeps in MPI
// must not keep the others out.
void stream_by_tag(Ring ring) {
  in_threads(2 * kThreads, [&](int thread) {
    const int tag = thread / 2;
    Random random(key_of(options().seed, tag));
    for (int index = 0; index < scaled(500); ++index) {
      const int size = random.size_up_to(100'000);
      if (thread % 2 == 0) send_checked(size, key_of(tag, index), ring.to, tag);
      if (thread % 2 == 1) receive_checked(size, key_of(tag, index), ring.from, tag);
    }
  });
}

TEST(Threads, KeepTheirOrderOnOneCommunicator) {
  SM_LL_NEEDS_THREADS();
  for (const Ring ring : rings()) stream_by_tag(ring);
}

TEST(Threads, WakeEachOtherWithinARank) {
  SM_LL_NEEDS_THREADS();
  stream_by_tag({rank_in(), rank_in()});
}

TEST(Threads, MatchedProbesShareOutMessagesOnceEach) {
  SM_LL_NEEDS_THREADS();
  const Ring ring = rings().back();
  const int each = scaled(300);
  Transfers transfers;
  for (int tag = 0; tag < each * kThreads; ++tag) transfers.send(tag * 17, key_of(tag), ring.to, tag);
  std::vector<std::atomic<bool>> seen(static_cast<size_t>(each * kThreads));
  in_threads(kThreads, [&](int) {
    for (int done = 0, last_tag = -1; done < each; ++done) {
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
      require(status.MPI_TAG > last_tag, "message {} came after {}", status.MPI_TAG, last_tag);
      last_tag = status.MPI_TAG;
      require(!seen.at(static_cast<size_t>(last_tag)).exchange(true), "message {} came twice", last_tag);
      Payload in = Payload::blank(last_tag * 17);
      MPI_Mrecv(in.data(), in.size(), MPI_BYTE, &message, MPI_STATUS_IGNORE);
      in.require_holds(key_of(last_tag));
    }
  });
  transfers.finish();
}

TEST(Threads, CancelEndsAnotherThreadsWait) {
  SM_LL_NEEDS_THREADS();
  // Persistent, so that the request outlives the wait however the two calls interleave.
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Recv_init(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
  MPI_Start(&request);
  MPI_Status status;
  in_threads(2, [&](int thread) {
    MPI_Request handle = request;
    if (thread == 0) MPI_Wait(&handle, &status);
    if (thread == 1) {
      sleep_for(0.05);
      MPI_Cancel(&handle);
    }
  });
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  EXPECT_NE(cancelled, 0);
  MPI_Request_free(&request);
}

// Not among Threads, which also run over UCX, whose own cancel has this race.
TEST(CancelRace, CancelOrMatchWinsButNotBoth) {
  SM_LL_NEEDS_THREADS();
  const Ring ring = rings().back();
  const int messages = scaled(2000);
  std::atomic<bool> is_done = false;
  in_threads(3, [&](int thread) {
    Random random(key_of(options().seed, rank_in(), thread));
    for (int number = 0; thread == 0 && number < messages; ++number)
      MPI_Ssend(&number, 1, MPI_INT, ring.to, 0, MPI_COMM_WORLD);
    while (thread == 1 && !is_done) signal_arrives_within(0.001);
    if (thread != 2) return;
    for (int expected = 0; expected < messages;) {
      int number = -1;
      int cancelled = 0;
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Status status;
      MPI_Irecv(&number, 1, MPI_INT, ring.from, 0, MPI_COMM_WORLD, &request);
      sleep_for(random.below(200) * 1e-6);
      MPI_Cancel(&request);
      MPI_Wait(&request, &status);
      MPI_Test_cancelled(&status, &cancelled);
      require(number == (cancelled != 0 ? -1 : expected++), "a receive with cancelled={} got {}", cancelled,
              number);
    }
    is_done = true;
  });
}

TEST(LaneThreads, ReceiveOutlivesItsCommunicatorsHandle) {
  for_each_pair([](Pair pair) {
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group both = MPI_GROUP_NULL;
    const std::array ranks{std::min(rank_in(), pair.peer), std::max(rank_in(), pair.peer)};
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 2, ranks.data(), &both);
    MPI_Comm handle = MPI_COMM_NULL;
    MPI_Comm_create_group(MPI_COMM_WORLD, both, 0, &handle);
    MPI_Group_free(&both);
    MPI_Group_free(&world);
    const MPI_Comm comm = handle;
    const int other = 1 - rank_in(comm);
    if (pair.leads) {
      receive_signal(pair.peer);
      send_checked(8, 1, other, 0, comm);
      MPI_Comm_free(&handle);
      return;
    }
    // The naps prove that the receive has begun.
    const uint64_t naps = counter("naps");
    in_threads(2, [&](int thread) {
      if (thread == 0) return receive_checked(8, 1, other, 0, comm);
      while (counter("naps") == naps) sleep_for(0.001);
      MPI_Comm_free(&handle);
      send_signal(pair.peer);
    });
  });
}

TEST(Threads, RandomTraffic) {
  SM_LL_NEEDS_THREADS();
  const BsendSpace space(kThreads * kTrafficBsendBytes);
  in_threads_with_own_communicators(
      [](uint64_t key, MPI_Comm comm) { run_random_traffic(key, scaled(20), comm); });
}

TEST(Threads, RandomCollectives) {
  SM_LL_NEEDS_THREADS();
  in_threads_with_own_communicators(
      [](uint64_t key, MPI_Comm comm) { run_random_collectives(key, scaled(200), comm); });
}

}  // namespace
}  // namespace sm_ll::mpi_test
