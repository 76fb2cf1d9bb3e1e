// Which receive gets which message: wildcards, probes, cancels, communicators and truncation.
#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

// Sends every typical size round each ring, tagged by size, and lets `receive` take them in order.
void for_each_message(const std::function<void(int from, int size)>& receive) {
  for (const Ring ring : rings()) {
    Transfers transfers;
    for (const int size : kTypicalSizes) transfers.send(size, key_of(size), ring.to, size);
    for (const int size : kTypicalSizes) receive(ring.from, size);
    transfers.finish();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

void require_status(const MPI_Status& status, int source, int tag, int size) {
  require(status.MPI_SOURCE == source && status.MPI_TAG == tag && byte_count(status) == size,
          "the status has source {}, tag {} and {} bytes, not {}, {} and {}", status.MPI_SOURCE,
          status.MPI_TAG, byte_count(status), source, tag, size);
}

bool cancel(MPI_Request& request) {
  MPI_Status status;
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled != 0;
}

TEST(Matching, ProbesSeeTheMessageThatAReceiveWouldGet) {
  for_each_message([](int from, int size) {
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    require_status(status, from, size, size);
    EXPECT_TRUE(has_arrived(from, size));
    EXPECT_FALSE(has_arrived(from, 7));
    receive_checked(size, key_of(size), MPI_ANY_SOURCE, MPI_ANY_TAG);
  });
}

TEST(Matching, MatchedProbesTakeTheirMessageAway) {
  for (const bool blocks : {true, false}) {
    for_each_message([&](int from, int size) {
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Status status;
      if (blocks) MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
      for (int found = 0; !blocks && found == 0;)
        MPI_Improbe(from, size, MPI_COMM_WORLD, &found, &message, &status);
      require_status(status, from, size, size);
      EXPECT_FALSE(has_arrived(from, size));

      Payload in = Payload::blank(size + 1);
      if (blocks) {
        MPI_Mrecv(in.data(), in.size(), MPI_BYTE, &message, &status);
      } else {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Imrecv(in.data(), in.size(), MPI_BYTE, &message, &request);
        MPI_Wait(&request, &status);
      }
      EXPECT_EQ(message, MPI_MESSAGE_NULL);
      require_status(status, from, size, size);
      in.require_holds(key_of(size), size);
    });
  }
}

TEST(Matching, MatchedReceivesLeaveGapsAlone) {
  MPI_Datatype spaced = MPI_DATATYPE_NULL;
  MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
  MPI_Type_commit(&spaced);
  for (const Ring ring : rings()) {
    for (const int count : {0, 3, 50'000}) {
      const std::vector<int> out(static_cast<size_t>(count), rank_in());
      MPI_Request send = MPI_REQUEST_NULL;
      MPI_Isend(out.data(), count, MPI_INT, ring.to, 0, MPI_COMM_WORLD, &send);
      std::vector<int> in(2 * out.size() + 2, -1);
      MPI_Message message = MPI_MESSAGE_NULL;
      MPI_Mprobe(ring.from, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
      MPI_Mrecv(in.data(), count + 1, spaced, &message, MPI_STATUS_IGNORE);
      MPI_Wait(&send, MPI_STATUS_IGNORE);
      for (size_t index = 0; index < in.size(); ++index) {
        const bool is_written = index % 2 == 0 && index / 2 < out.size();
        require(in[index] == (is_written ? ring.from : -1), "element {} is {}", index, in[index]);
      }
    }
  }
  MPI_Type_free(&spaced);
}

TEST(Matching, ReceivesMatchInTheOrderOfPosting) {
  for (const Ring ring : rings()) {
    Transfers transfers;
    Random random(options().seed);
    for (int index = 0; index < 60; ++index) {
      const int source = random.one_in(2) ? MPI_ANY_SOURCE : ring.from;
      transfers.receive(100, key_of(index), source, random.one_in(2) ? MPI_ANY_TAG : 5);
    }
    MPI_Barrier(MPI_COMM_WORLD);  // whose own messages no wildcard may take
    for (int index = 0; index < 60; ++index) transfers.send(100, key_of(index), ring.to, 5);
    transfers.finish();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

// A blocking receive with nothing queued looks at the next message directly.
TEST(Matching, LoneReceiveLeavesWhatIsNotItsOwn) {
  const Communicator other = Communicator::duplicate();
  for_each_pair([&](Pair pair) {
    const MPI_Comm world = MPI_COMM_WORLD;
    for (int round = 0; round < 100; ++round) {
      const int size = round % 2 == 0 ? 8 : 900;
      Transfers transfers;
      if (pair.leads) {
        receive_signal(pair.peer);
        if (round % 3 == 0) send_checked(size, 1, pair.peer, 5, other);
        if (round % 3 == 1) send_checked(size, 1, pair.peer, 6, world);
        if (round % 3 == 2) send_checked(size, 1, pair.peer, 5, world);
        send_checked(size, 2, pair.peer, 5, world);
        continue;
      }
      if (round % 3 == 2) transfers.receive(size, 1, pair.peer, 5);
      send_signal(pair.peer);
      receive_checked(size, 2, pair.peer, 5, world);
      if (round % 3 == 0) receive_checked(size, 1, pair.peer, 5, other);
      if (round % 3 == 1) receive_checked(size, 1, pair.peer, 6, world);
      transfers.finish();
    }
  });
}

TEST(Matching, AnyTagLeavesTheMessagesOfCollectives) {
  for (int round = 0; round < 100; ++round) {
    MPI_Request barrier = MPI_REQUEST_NULL;
    const bool is_last = rank_in() == size_of() - 1;
    if (rank_in() == 0) MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    if (rank_in() == 0) MPI_Send(&round, 1, MPI_INT, size_of() - 1, 7, MPI_COMM_WORLD);
    if (is_last) {
      int number = -1;
      MPI_Status status;
      MPI_Recv(&number, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
      require_status(status, 0, 7, sizeof(int));
      ASSERT_EQ(number, round);
    }
    if (rank_in() != 0) MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
    MPI_Wait(&barrier, MPI_STATUS_IGNORE);
  }
}

TEST(Matching, TagsPickMessagesInAnyOrder) {
  void* bound = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &bound, &found);
  const int highest = *static_cast<int*>(bound);
  for (const Ring ring : rings()) {
    Transfers transfers;
    for (const int size : kTypicalSizes) transfers.send(size, key_of(size), ring.to, highest - size);
    for (size_t index = std::size(kTypicalSizes); index-- > 0;) {
      const int size = kTypicalSizes[index];
      receive_checked(size, key_of(size), ring.from, highest - size);
    }
    transfers.finish();
  }
}

TEST(Matching, AnySourceKeepsEachSendersOrder) {
  const int each = scaled(500);
  Transfers transfers;
  for (int index = 0; index < each; ++index) transfers.send(index * 20, key_of(rank_in(), index), 0, index);
  std::vector<int> received(static_cast<size_t>(size_of()));
  for (int left = each * size_of(); rank_in() == 0 && left > 0; --left) {
    Payload in = Payload::blank(each * 20);
    MPI_Status status;
    MPI_Recv(in.data(), in.size(), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    const int index = received.at(static_cast<size_t>(status.MPI_SOURCE))++;
    require_status(status, status.MPI_SOURCE, index, index * 20);
    in.require_holds(key_of(status.MPI_SOURCE, index), index * 20);
  }
  transfers.finish();
}

TEST(Matching, CancelledReceiveTakesNothing) {
  for (const Ring ring : rings()) {
    for (const int source : {ring.from, int{MPI_ANY_SOURCE}}) {
      Payload in = Payload::blank(100);
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Recv_init(in.data(), 100, MPI_BYTE, source, 0, MPI_COMM_WORLD, &request);
      MPI_Start(&request);
      EXPECT_TRUE(cancel(request));
      MPI_Barrier(MPI_COMM_WORLD);
      send_checked(100, 1, ring.to);
      receive_checked(100, 1, ring.from);
      in.require_blank_from(0);

      // Started again and matched, it is past cancelling.
      MPI_Start(&request);
      MPI_Barrier(MPI_COMM_WORLD);
      MPI_Ssend(Payload::filled(100, 2).data(), 100, MPI_BYTE, ring.to, 0, MPI_COMM_WORLD);
      MPI_Barrier(MPI_COMM_WORLD);
      EXPECT_FALSE(cancel(request));
      in.require_holds(2);
      MPI_Request_free(&request);
    }
  }
}

TEST(Matching, CancelledSendEitherArrivesOrSaysSo) {
  for (const Ring ring : rings()) {
    Transfers transfers;
    const int cancelled = cancel(transfers.send(100, 1, ring.to)) ? 1 : 0;
    int peer_cancelled = 0;
    MPI_Sendrecv(&cancelled, 1, MPI_INT, ring.to, 1, &peer_cancelled, 1, MPI_INT, ring.from, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (peer_cancelled == 0) receive_checked(100, 1, ring.from);
    EXPECT_FALSE(has_arrived(ring.from, 0));
    transfers.finish();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(Matching, MessagesWaitForTheirCommunicator) {
  for (int round = 0; round < scaled(30); ++round) {
    // A rank that is slow to finish a nonblocking duplicate, or to leave a split, gets messages first.
    MPI_Comm comm = MPI_COMM_NULL;
    if (round % 2 == 0) {
      MPI_Request request = MPI_REQUEST_NULL;
      MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
      while (!is_complete(request)) sleep_for(rank_in() % 2 * 0.0005);
    } else {
      MPI_Comm_split(MPI_COMM_WORLD, 0, 0, &comm);
    }
    const Communicator owner(comm);
    const Ring ring = rings().back();
    Transfers transfers(comm);
    for (const int size : kTypicalSizes) transfers.send(size, key_of(round, size), ring.to);
    for (const int size : kTypicalSizes) transfers.receive(size, key_of(round, size), ring.from);
    transfers.finish();
  }
}

TEST(Matching, CommunicatorsKeepTheirMessagesApartAndOutliveTheirHandles) {
  const Ring ring = rings().back();
  const int last = size_of() - 1;
  for (const int size : kTypicalSizes) {
    Communicator reversed = Communicator::split(0, -rank_in());
    Transfers on_reversed(reversed);
    Transfers on_self(MPI_COMM_SELF);
    Transfers on_world;
    on_reversed.send(size, 1, last - ring.to);
    on_self.send(size, 2, 0);
    on_world.send(size, 3, ring.to);
    receive_checked(size, 3, ring.from);
    receive_checked(size, 2, 0, 0, MPI_COMM_SELF);
    on_reversed.receive(size, 1, last - ring.from);
    reversed = Communicator(MPI_COMM_NULL);
    for (Transfers* transfers : {&on_reversed, &on_self, &on_world}) transfers->finish();
  }
}

TEST(Intercommunicators, RanksNameTheOtherGroup) {
  SM_LL_NEEDS_RANKS(2);
  const Communicator inter = Communicator::evens_and_odds();
  int remote_size = 0;
  MPI_Comm_remote_size(inter, &remote_size);
  for (const int size : kTypicalSizes) {
    Transfers transfers(inter);
    for (int peer = 0; peer < remote_size; ++peer) transfers.send(size, key_of(rank_in()), peer, size);
    for (int left = remote_size; left > 0; --left) {
      MPI_Status status;
      MPI_Probe(MPI_ANY_SOURCE, size, inter, &status);
      receive_checked(size, key_of(2 * status.MPI_SOURCE + 1 - rank_in() % 2), status.MPI_SOURCE, size,
                      inter);
    }
    transfers.finish();
  }
}

// The buffer is as long as the message, but the receive is given less of it: an overrun shows, and is safe.
void truncate(Ring ring, int size, int room, bool posted_first, MPI_Comm comm) {
  begin_step(fmt::format("{} bytes into {}, {} first", size, room, posted_first ? "receive" : "message"));
  Payload in = Payload::blank(size);
  Transfers transfers(comm);
  MPI_Request request = MPI_REQUEST_NULL;
  if (posted_first) {
    MPI_Irecv(in.data(), room, MPI_BYTE, ring.from, 0, comm, &request);
    send_signal(ring.from);
    receive_signal(ring.to);
  }
  transfers.send(size, key_of(size), ring.to);
  if (!posted_first) MPI_Probe(ring.from, 0, comm, MPI_STATUS_IGNORE);
  const int error = posted_first ? MPI_Wait(&request, MPI_STATUS_IGNORE)
                                 : MPI_Recv(in.data(), room, MPI_BYTE, ring.from, 0, comm, MPI_STATUS_IGNORE);
  int error_class = MPI_SUCCESS;
  MPI_Error_class(error, &error_class);
  require(error_class == MPI_ERR_TRUNCATE, "the error class is {}, not MPI_ERR_TRUNCATE", error_class);
  transfers.finish();
  in.require_blank_from(room);

  transfers.send(100, 1, ring.to);
  transfers.receive(100, 1, ring.from);
  transfers.finish();
}

void truncate_every_size(Ring ring) {
  const Communicator comm = Communicator::duplicate();
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  for (const int size : boundary_sizes()) {
    for (const int room : {size - 1, size / 2, 0}) {
      for (const bool posted_first : {true, false}) {
        if (size > 0) truncate(ring, size, room, posted_first, comm);
      }
    }
  }
}

TEST(Truncation, WritesNothingPastTheBuffer) {
  for (const Ring ring : rings()) truncate_every_size(ring);
}

TEST(Truncation, FromSelf) { truncate_every_size({rank_in(), rank_in()}); }

}  // namespace
}  // namespace sm_ll::mpi_test
