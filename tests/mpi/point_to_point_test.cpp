// Sizes, alignments and send modes. The suites Sizes and Modes also run on one rank.
#include <sys/mman.h>
#include <unistd.h>

#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

enum class First { kReceive, kMessage };

void pass_round(Ring ring, int size, First first, int send_misalignment = 0, int receive_misalignment = 0) {
  begin_step(fmt::format("{} bytes from rank {}", size, ring.from));
  Payload out = Payload::filled(size, key_of(rank_in(), size), send_misalignment);
  Payload in = Payload::blank(size + 9, receive_misalignment);
  MPI_Request requests[2];
  const auto post = [&] {
    MPI_Irecv(in.data(), in.size(), MPI_BYTE, ring.from, 1, MPI_COMM_WORLD, &requests[0]);
  };
  if (first == First::kReceive) {
    post();
    send_signal(ring.from);
    receive_signal(ring.to);
  }
  MPI_Isend(out.data(), size, MPI_BYTE, ring.to, 1, MPI_COMM_WORLD, &requests[1]);
  if (first == First::kMessage) {
    MPI_Probe(ring.from, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    post();
  }
  MPI_Status statuses[2];
  MPI_Waitall(2, requests, statuses);
  require(byte_count(statuses[0]) == size, "received {} bytes", byte_count(statuses[0]));
  in.require_holds(key_of(ring.from, size), size);
}

void pass_every_size(Ring ring, First first) {
  for (const int size : boundary_sizes()) pass_round(ring, size, first);
}

TEST(Sizes, ReceivePostedFirst) {
  for (const Ring ring : rings()) pass_every_size(ring, First::kReceive);
}

TEST(Sizes, MessageArrivesFirst) {
  for (const Ring ring : rings()) pass_every_size(ring, First::kMessage);
}

TEST(Sizes, ToSelf) {
  for (const First first : {First::kReceive, First::kMessage}) pass_every_size({rank_in(), rank_in()}, first);
}

TEST(Sizes, OddAlignments) {
  Random random(options().seed);
  for (const Ring ring : rings()) {
    for (int round = 0; round < scaled(20); ++round) {
      for (const int size : kTypicalSizes) {
        const int longer = size + random.below(64);
        const int send_misalignment = random.below(64);
        pass_round(ring, longer, static_cast<First>(round % 2), send_misalignment, random.below(64));
      }
    }
  }
}

TEST(Sizes, TenTimesThePool) {
  for (const Ring ring : rings()) pass_round(ring, scaled(40 * kMiB) + 3, First::kReceive, 1, 2);
}

TEST(Sizes, ManyOfMixedSizesInFlightKeepTheirOrder) {
  for (const Ring ring : rings()) {
    Random random(options().seed);
    Transfers transfers;
    for (int index = 0; index < scaled(1000); ++index) {
      const int size = random.size_up_to(128 * kKiB);
      transfers.send(size, key_of(rank_in(), index), ring.to);
      transfers.receive(size, key_of(ring.from, index), ring.from);
    }
    transfers.finish();
  }
}

// A registration or a mapping that is cached by address would deliver the old bytes.
TEST(Sizes, ManyMessagesOfOneMebibyteFromFreshBuffers) {
  for (const Ring ring : rings()) {
    for (int round = 0; round < scaled(100); ++round) {
      Transfers transfers;
      transfers.receive(kMiB, key_of(ring.from, round), ring.from);
      transfers.send(kMiB, key_of(rank_in(), round), ring.to);
      transfers.finish();
    }
  }
}

TEST(Pairs, BlockingPingPongAtEverySize) {
  SM_LL_NEEDS_RANKS(2);
  for_each_pair([](Pair pair) {
    for (const int size : boundary_sizes()) {
      if (pair.leads) send_checked(size, key_of(size, 0), pair.peer);
      receive_checked(size, key_of(size, pair.leads ? 1 : 0), pair.peer);
      if (!pair.leads) send_checked(size, key_of(size, 1), pair.peer);
    }
  });
}

// Touching gibibytes of fresh memory takes too long, so the message repeats with a period, and most periods
// of a buffer share their pages. Those at each whole GiB and at the end, where a size or an offset overflows,
// have their own. The period divides no power of two: an offset that wraps round gives other bytes.
constexpr size_t kPeriod = size_t{63} * kMiB;
constexpr size_t kPeriods = 66;

bool has_own_pages(size_t period) { return period % 16 == 0 || period == kPeriods - 1; }

std::byte* map_periods() {
  constexpr int kAccess = PROT_READ | PROT_WRITE;
  void* start =
      mmap(nullptr, kPeriods * kPeriod, kAccess, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  const int file = memfd_create("period", 0);
  require(start != MAP_FAILED && ftruncate(file, kPeriod) == 0, "no memory for the buffer");
  for (size_t period = 0; period < kPeriods; ++period) {
    if (has_own_pages(period)) continue;
    void* place = static_cast<std::byte*>(start) + period * kPeriod;
    require(mmap(place, kPeriod, kAccess, MAP_SHARED | MAP_FIXED | MAP_POPULATE, file, 0) == place,
            "cannot map a period");
  }
  close(file);
  return static_cast<std::byte*>(start);
}

TEST(Huge, PastTwoAndFourGibibytes) {
  SM_LL_NEEDS_RANKS(2);
  if (rank_in() > 1) return;
  std::byte* buffer = map_periods();
  for (const size_t size : {(size_t{2} << 30) + 8, (size_t{4} << 30) + 24}) {
    begin_step(fmt::format("{} bytes", size));
    const auto for_each_distinct_period = [&](auto* apply) {
      for (size_t period = 0, offset = 0; offset < size; ++period, offset += kPeriod) {
        if (period == 1 || has_own_pages(period))
          apply({buffer + offset, std::min(kPeriod, size - offset)}, size);
      }
    };
    const auto words = static_cast<int>(size / sizeof(uint64_t));
    if (rank_in() == 0) {
      for_each_distinct_period(fill);
      buffer[size] = std::byte{1};
      MPI_Send(buffer, words, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
      continue;
    }
    MPI_Status status;
    MPI_Recv(buffer, words, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, &status);
    MPI_Count received = 0;
    MPI_Get_elements_x(&status, MPI_BYTE, &received);
    EXPECT_EQ(static_cast<size_t>(received), size);
    for_each_distinct_period(require_filled);
    EXPECT_EQ(buffer[size], std::byte{0});
  }
  munmap(buffer, kPeriods * kPeriod);
}

// Calls `body` for each ring and typical size, once the peer has posted the receive, as a ready send needs.
void with_posted_receive(const std::function<void(Payload& out, int to)>& body) {
  for (const Ring ring : rings()) {
    for (const int size : kTypicalSizes) {
      begin_step(fmt::format("{} bytes", size));
      Transfers transfers;
      transfers.receive(size, key_of(ring.from, size), ring.from);
      send_signal(ring.from);
      receive_signal(ring.to);
      Payload out = Payload::filled(size, key_of(rank_in(), size));
      body(out, ring.to);
      fill(out.bytes(), 0);  // a complete send has let go of its buffer
      transfers.finish();
    }
  }
}

TEST(Modes, Blocking) {
  const BsendSpace space(4 * kMiB);
  for (auto* send : {MPI_Send, MPI_Ssend, MPI_Rsend, MPI_Bsend}) {
    with_posted_receive(
        [&](Payload& out, int to) { send(out.data(), out.size(), MPI_BYTE, to, 0, MPI_COMM_WORLD); });
  }
}

TEST(Modes, Nonblocking) {
  const BsendSpace space(4 * kMiB);
  for (auto* start : {MPI_Isend, MPI_Issend, MPI_Irsend, MPI_Ibsend}) {
    with_posted_receive([&](Payload& out, int to) {
      MPI_Request request = MPI_REQUEST_NULL;
      start(out.data(), out.size(), MPI_BYTE, to, 0, MPI_COMM_WORLD, &request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
    });
  }
}

void restart_several_times(decltype(MPI_Send_init)* init, Ring ring, int size) {
  Payload out = Payload::blank(size);
  Payload in = Payload::blank(size);
  MPI_Request requests[2];
  MPI_Recv_init(in.data(), size, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &requests[0]);
  init(out.data(), size, MPI_BYTE, ring.to, 0, MPI_COMM_WORLD, &requests[1]);
  MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);  // inactive requests count as complete
  for (int round = 0; round < 3; ++round) {
    fill(out.bytes(), key_of(rank_in(), round));
    MPI_Start(&requests[0]);
    send_signal(ring.from);
    receive_signal(ring.to);
    MPI_Startall(1, &requests[1]);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    require(statuses[0].MPI_SOURCE == ring.from, "the source is {}", statuses[0].MPI_SOURCE);
    in.require_holds(key_of(ring.from, round));
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(Modes, Persistent) {
  const BsendSpace space(kMiB);
  for (const Ring ring : rings()) {
    for (auto* init : {MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init}) {
      for (const int size : kTypicalSizes) restart_several_times(init, ring, size);
    }
    restart_several_times(MPI_Bsend_init, ring, 200);
  }
}

// Without sm_ll, one past the eager limit sends old bytes.
TEST(Restarts, LargeBufferedSendTakesTheNewData) {
  const BsendSpace space(4 * kMiB);
  for (const Ring ring : rings()) {
    for (const int size : kTypicalSizes) restart_several_times(MPI_Bsend_init, ring, size);
  }
}

TEST(Modes, SynchronousSendWaitsForItsReceive) {
  for (const Ring ring : rings()) {
    for (const int size : kTypicalSizes) {
      Transfers transfers;
      MPI_Request& send = transfers.send(size, 1, ring.to, 0, MPI_Issend);
      MPI_Probe(ring.from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      send_signal(ring.from);
      receive_signal(ring.to);
      require(!is_complete(send), "a synchronous send of {} bytes completed on a probe", size);
      send_signal(ring.to);
      receive_signal(ring.from);
      transfers.receive(size, 1, ring.from);
      transfers.finish();
    }
  }
}

TEST(Modes, BufferedSendNeedsNoReceiveAndGivesItsSpaceBack) {
  for (const Ring ring : rings()) {
    for (const int size : kTypicalSizes) {
      const BsendSpace space(static_cast<size_t>(size) + MPI_BSEND_OVERHEAD);
      MPI_Bsend(Payload::filled(size, 1).data(), size, MPI_BYTE, ring.to, 0, MPI_COMM_WORLD);
      receive_checked(size, 1, ring.from);
    }
    const BsendSpace space(kMiB);
    for (int round = 0; round < scaled(100); ++round) {
      MPI_Bsend(Payload::filled(70'000, 2).data(), 70'000, MPI_BYTE, ring.to, 0, MPI_COMM_WORLD);
      receive_checked(70'000, 2, ring.from);
      send_signal(ring.from);
      receive_signal(ring.to);
    }
  }
}

TEST(Lane, BufferedSpaceIsFreeOnceTheMessageIsReceived) {
  const Communicator node = Communicator::node();
  SM_LL_NEEDS(size_of(node) >= 2, "2 ranks on a node");
  for (const int size : {8000, 500'000}) {
    const BsendSpace room_for_one(static_cast<size_t>(size) + MPI_BSEND_OVERHEAD);
    for (int round = 0; round < 10; ++round) {
      Payload payload = Payload::filled(size, key_of(round));
      if (rank_in(node) == 0) MPI_Bsend(payload.data(), size, MPI_BYTE, 1, 0, node);
      if (rank_in(node) == 0) sleep_for(0.002);  // So that it passes the barrier without waiting.
      if (rank_in(node) == 1) receive_checked(size, key_of(round), 0, 0, node);
      MPI_Barrier(node);
    }
  }
}

TEST(Modes, SendrecvReplace) {
  for (const Ring ring : rings()) {
    for (const int size : kTypicalSizes) {
      Payload payload = Payload::filled(size, key_of(rank_in()));
      MPI_Sendrecv_replace(payload.data(), size, MPI_BYTE, ring.to, 0, ring.from, 0, MPI_COMM_WORLD,
                           MPI_STATUS_IGNORE);
      payload.require_holds(key_of(ring.from));
    }
  }
}

TEST(Modes, FreedRequestsStillDeliver) {
  for (const Ring ring : rings()) {
    for (const int size : kTypicalSizes) {
      Transfers transfers;
      MPI_Request_free(&transfers.send(size, 1, ring.to));
      MPI_Request_free(&transfers.send(size, 2, ring.to, 0, MPI_Issend));
      receive_checked(size, 1, ring.from);
      receive_checked(size, 2, ring.from);
      send_signal(ring.from);
      receive_signal(ring.to);
      transfers.finish();
    }
    // Nothing tells when a freed receive is complete, but it still takes the first message.
    static int unread = 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&unread, sizeof unread, MPI_BYTE, ring.from, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
    send_checked(sizeof unread, 3, ring.to);
    send_checked(sizeof unread, 4, ring.to);
    receive_checked(sizeof unread, 4, ring.from);
  }
}

TEST(Modes, EveryWayToCompleteRequests) {
  using Requests = std::vector<MPI_Request>;
  constexpr int kCount = 2 * std::size(kTypicalSizes);
  int indices[kCount];
  int flag = 0;
  const std::function<void(Requests&)> ways[] = {
      [&](Requests& all) { MPI_Waitany(kCount, all.data(), indices, MPI_STATUS_IGNORE); },
      [&](Requests& all) { MPI_Waitsome(kCount, all.data(), &flag, indices, MPI_STATUSES_IGNORE); },
      [&](Requests& all) { MPI_Testany(kCount, all.data(), indices, &flag, MPI_STATUS_IGNORE); },
      [&](Requests& all) { MPI_Testsome(kCount, all.data(), &flag, indices, MPI_STATUSES_IGNORE); },
      [&](Requests& all) { MPI_Testall(kCount, all.data(), &flag, MPI_STATUSES_IGNORE); },
      [&](Requests& all) {
        for (MPI_Request& request : all) {
          MPI_Request_get_status(request, &flag, MPI_STATUS_IGNORE);
          if (flag != 0) MPI_Wait(&request, MPI_STATUS_IGNORE);
        }
      }};
  for (const Ring ring : rings()) {
    for (const auto& advance : ways) {
      Transfers transfers;
      for (const int size : kTypicalSizes) {
        transfers.receive(size, key_of(size), ring.from);
        transfers.send(size, key_of(size), ring.to);
      }
      while (transfers.requests() != Requests(kCount, MPI_REQUEST_NULL)) advance(transfers.requests());
      transfers.finish();
    }
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
