#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"

namespace sm_ll::mpi_test {
namespace {

// Runs every collective with each count; `adjust` may change the call. Roots and modes rotate.
void sweep(const std::vector<int>& counts, const std::function<void(CollectiveCall&)>& adjust) {
  Random random(options().seed);
  int turn = 0;
  for (int kind = 0; kind < kCollectives; ++kind) {
    for (const int count : counts) {
      CollectiveCall call{.kind = static_cast<Collective>(kind),
                          .count = count,
                          .root = turn++ % size_of(),
                          .key = random.next(),
                          .mode = kModes[random.below(3)]};
      adjust(call);
      run_checked(call, MPI_COMM_WORLD);
    }
  }
}

std::vector<int> typical_counts() { return {0, 1, 2, 13, 14, 250, 2048, 9001, scaled(400'000) / size_of()}; }

TEST(Collectives, Plain) {
  sweep(typical_counts(), [](CollectiveCall&) {});
}

TEST(Collectives, InPlace) {
  sweep(typical_counts(), [](CollectiveCall& call) { call.in_place = true; });
}

TEST(Collectives, NonCommutativeOperation) {
  sweep(typical_counts(), [](CollectiveCall& call) { call.operation = Operation::kUserNonCommutative; });
}

TEST(Collectives, DerivedTypesThatDifferBetweenRanks) {
  sweep(typical_counts(), [](CollectiveCall& call) {
    call.derived_types = true;
    call.operation = Operation::kUserSum;
  });
}

TEST(Collectives, CountsAroundEveryPowerOfTwo) {
  std::vector<int> counts;
  for (int count = 4; count <= scaled(64 * kKiB) / size_of(); count *= 2) {
    counts.insert(counts.end(), {count - 2, count - 1, count, count + 1});
  }
  counts.push_back(3);
  sweep(counts, [](CollectiveCall&) {});
}

TEST(Collectives, NobodyLeavesABarrierBeforeTheLastArrives) {
  for (const int last : {0, size_of() / 2, size_of() - 1}) {
    if (rank_in() == last) require(!signal_arrives_within(0.03), "a rank left the barrier early");
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank_in() != last) send_signal(last);
    for (int other = 1; rank_in() == last && other < size_of(); ++other) receive_signal(MPI_ANY_SOURCE);
  }
}

// Rank 0 joins only after blocking transfers that need the last rank, which is already waiting inside.
TEST(Collectives, PointToPointProgressesInside) {
  const int last = size_of() - 1;
  for (int kind = 0; kind < kCollectives; ++kind) {
    Transfers transfers;
    if (rank_in() == last) {
      transfers.receive(600'000, 1, 0);
      transfers.send(600'000, 2, 0, 1, MPI_Issend);
    }
    if (rank_in() == 0) {
      sleep_for(0.003);
      send_checked(600'000, 1, last);
      receive_checked(600'000, 2, last, 1);
    }
    run_checked({.kind = static_cast<Collective>(kind), .count = 4}, MPI_COMM_WORLD);
    transfers.finish();
  }
}

// Rank 0 never has to wait, and still must send its message, which has gaps and so cannot be fetched.
TEST(Collectives, RankThatAlwaysComesLastStillServesItsPeers) {
  if (size_of() == 1) return;
  constexpr int kElements = 20'000;
  std::vector<double> values(size_t{2} * kElements, rank_in());
  MPI_Datatype every_other = MPI_DATATYPE_NULL;
  MPI_Type_vector(kElements, 1, 2, MPI_DOUBLE, &every_other);
  MPI_Type_commit(&every_other);
  MPI_Request request = MPI_REQUEST_NULL;
  if (rank_in() == 0) MPI_Isend(values.data(), 1, every_other, 1, 0, MPI_COMM_WORLD, &request);
  if (rank_in() == 1) MPI_Irecv(values.data(), 1, every_other, 0, 0, MPI_COMM_WORLD, &request);
  for (int all_done = 0; all_done == 0;) {
    if (rank_in() == 0) sleep_for(0.01);
    all_done = rank_in() == 0 || is_complete(request) ? 1 : 0;
    MPI_Allreduce(MPI_IN_PLACE, &all_done, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  MPI_Type_free(&every_other);
  EXPECT_EQ(values[2 * kElements - 2], rank_in() == 1 ? 0 : rank_in());
}

TEST(Collectives, TwoBuffersAtMpiBottomAreNotInPlace) {
  const auto type_at = [](const int* place) {
    MPI_Aint address = 0;
    MPI_Get_address(place, &address);
    MPI_Datatype type = MPI_DATATYPE_NULL;
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
  };
  const int own = 100 + rank_in();
  std::vector<int> all(static_cast<size_t>(size_of()), -1);
  MPI_Datatype own_type = type_at(&own);
  MPI_Datatype all_type = type_at(all.data());
  MPI_Allgather(MPI_BOTTOM, 1, own_type, MPI_BOTTOM, 1, all_type, MPI_COMM_WORLD);
  for (size_t rank = 0; rank < all.size(); ++rank) EXPECT_EQ(all[rank], 100 + rank);
  MPI_Type_free(&own_type);
  MPI_Type_free(&all_type);
}

TEST(Collectives, NonblockingOnesOverlapBlockingOnes) {
  for (int round = 0; round < scaled(20); ++round) {
    int sum = rank_in() + round;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD, &request);
    run_checked({.kind = static_cast<Collective>(round % kCollectives), .count = 100}, MPI_COMM_WORLD);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_EQ(sum, size_of() * (size_of() - 1) / 2 + size_of() * round);
  }
}

// Hundreds of calls are open at once, and end in another order on each rank.
TEST(Collectives, ManyNonblockingOnesAtOnce) {
  constexpr size_t kCalls = 200;
  std::vector<std::vector<int>> values;
  std::vector<MPI_Request> requests(kCalls);
  for (int call = 0; MPI_Request& request : requests) {
    const int count = call % 20 == 0 ? 20'000 : call;
    int* data = values.emplace_back(static_cast<size_t>(count) + 1, rank_in() + call).data();
    if (call++ % 2 == 0) {
      MPI_Iallreduce(MPI_IN_PLACE, data, count + 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
    } else {
      MPI_Ibcast(data, count + 1, MPI_INT, size_of() - 1, MPI_COMM_WORLD, &request);
    }
  }
  for (size_t turn = 0; turn < kCalls; ++turn) {
    const size_t call = (turn * 7 + static_cast<size_t>(rank_in()) * 31) % kCalls;
    MPI_Wait(&requests[call], MPI_STATUS_IGNORE);
    EXPECT_EQ(values[call], std::vector(values[call].size(), size_of() - 1 + static_cast<int>(call)));
  }
}

TEST(Collectives, PersistentOnesStartInAnyOrder) {
  if (!has_our_collectives() || size_of() == 1) return;
  std::array<std::array<int, 20>, 3> values{};
  std::vector<MPI_Request> requests(values.size());
  for (size_t index = 0; index < values.size(); ++index) {
    SM_LL_PERSISTENT(Allreduce)
    (MPI_IN_PLACE, values.at(index).data(), 20, MPI_INT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL,
     &requests[index]);
  }
  for (int round = 0; round < 80; ++round) {
    for (size_t turn = 0; turn < values.size(); ++turn) {
      const size_t index = (turn + static_cast<size_t>(rank_in())) % values.size();
      values.at(index).fill(round + 1000 * static_cast<int>(index));
      MPI_Start(&requests[index]);
    }
    MPI_Waitall(3, requests.data(), MPI_STATUSES_IGNORE);
    for (int index = 0; const auto& sums : values)
      EXPECT_EQ(sums.back(), size_of() * (round + 1000 * index++));
  }
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

// Open MPI makes the duplicate by non-blocking sums, which it starts at another moment on each rank.
TEST(Collectives, OthersOverlapADuplication) {
  for (int round = 0; round < 10; ++round) {
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, &request);
    for (int call = 0; call < 5; ++call) {
      if ((rank_in() + call) % 2 == 0) is_complete(request);
      run_checked({.kind = Collective::kAllreduce, .count = 1, .mode = kModes[round % 2]}, MPI_COMM_WORLD);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    run_checked({.kind = Collective::kAllreduce, .count = 1}, Communicator(comm));
  }
}

// Its calls have the same arguments as these. Even ranks let it begin before theirs, odd ranks after.
TEST(Collectives, MinimaAndMaximaOverlapADuplication) {
  if (!has_our_collectives()) return;
  for (MPI_Op operation : {MPI_MIN, MPI_MAX, MPI_MIN, MPI_MAX}) {
    MPI_Comm comm = MPI_COMM_NULL;
    std::vector<MPI_Request> requests(2);
    MPI_Comm_idup(MPI_COMM_WORLD, &comm, requests.data());
    for (int poll = 0; poll < 50 && rank_in() % 2 == 0; ++poll) is_complete(requests[0]);
    const int own = 1000 + rank_in();
    int result = 0;
    MPI_Iallreduce(&own, &result, 1, MPI_INT, operation, MPI_COMM_WORLD, &requests[1]);
    MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
    EXPECT_EQ(result, operation == MPI_MIN ? 1000 : 999 + size_of());
    wait_all(requests);
    run_checked({.kind = Collective::kAllreduce, .count = 1}, Communicator(comm));
  }
}

TEST(Collectives, NonblockingOnesWaitOnManyCommunicators) {
  std::vector<Communicator> comms;
  while (comms.size() < 20) comms.push_back(Communicator::duplicate());
  std::vector<MPI_Request> requests;
  if (rank_in() == 1) receive_signal(0);
  for (const Communicator& comm : comms) MPI_Ibarrier(comm, &requests.emplace_back());
  if (rank_in() == 0 && size_of() > 1) {
    EXPECT_FALSE(is_complete(requests[0]));
    send_signal(1);
  }
  wait_all(requests);
}

// The first rank makes one call after the other, while the last has both open.
TEST(Collectives, NonblockingOnesOverlapOnSomeRanksOnly) {
  const int last = size_of() - 1;
  if (last == 0) return;
  const std::vector<int> ones(static_cast<size_t>(size_of()), 1);
  std::vector<int> places = ones;
  std::iota(places.begin(), places.end(), 0);
  for (int round = 0; round < 100; ++round) {
    int value = rank_in() == 0 ? round : -1;
    std::vector<int> in(ones.size());
    MPI_Request bcast = MPI_REQUEST_NULL;
    MPI_Request alltoall = MPI_REQUEST_NULL;
    if (rank_in() == 0) receive_signal(last);
    MPI_Ibcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD, &bcast);
    if (rank_in() == 0) {
      MPI_Wait(&bcast, MPI_STATUS_IGNORE);
      receive_signal(last);
    }
    MPI_Ialltoallv(ones.data(), ones.data(), places.data(), MPI_INT, in.data(), ones.data(), places.data(),
                   MPI_INT, MPI_COMM_WORLD, &alltoall);
    if (rank_in() == last) send_signal(0);
    MPI_Wait(&bcast, MPI_STATUS_IGNORE);
    if (rank_in() == last) send_signal(0);
    MPI_Wait(&alltoall, MPI_STATUS_IGNORE);
    EXPECT_EQ(value, round);
    EXPECT_EQ(in, ones);
  }
}

TEST(Collectives, ReduceScatterOfNearlyAllToOneRank) {
  std::vector<int> counts(static_cast<size_t>(size_of()), 3);
  counts[counts.size() / 2] = 700'000;
  std::vector<int> terms(700'000 + 3 * counts.size());
  std::iota(terms.begin(), terms.end(), 0);
  std::vector<int> sums(static_cast<size_t>(counts[static_cast<size_t>(rank_in())]));
  MPI_Reduce_scatter(terms.data(), sums.data(), counts.data(), MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  int term = std::accumulate(counts.begin(), counts.begin() + rank_in(), 0);
  for (const int sum : sums) require(sum == size_of() * term++, "sum {} is {}", term, sum);
}

// MPI_DOUBLE_INT has padding, so its size is not its extent.
TEST(Collectives, MinlocOnPaddedPairs) {
  struct Located {
    double value;
    int rank;
  };
  for (const int count : {1, 5, 30'000}) {
    std::vector<Located> pairs;
    pairs.reserve(static_cast<size_t>(count));
    for (int index = 0; index < count; ++index)
      pairs.push_back({index % size_of() == rank_in() ? -1.0 : 1.0, rank_in()});
    MPI_Allreduce(MPI_IN_PLACE, pairs.data(), count, MPI_DOUBLE_INT, MPI_MINLOC, MPI_COMM_WORLD);
    int index = 0;
    for (const Located pair : pairs) {
      require(pair.value == -1 && pair.rank == index++ % size_of(), "a minimum is {} on rank {}", pair.value,
              pair.rank);
    }
  }
}

TEST(Intercommunicators, Collectives) {
  SM_LL_NEEDS_RANKS(2);
  const Communicator inter = Communicator::evens_and_odds();
  const int parity = rank_in() % 2;
  int remote_size = 0;
  MPI_Comm_remote_size(inter, &remote_size);
  int root = 0;
  if (parity == 0) root = rank_in() == 0 ? MPI_ROOT : MPI_PROC_NULL;

  for (const int size : kTypicalSizes) {
    Payload payload = root == MPI_ROOT ? Payload::filled(size, 1) : Payload::blank(size);
    MPI_Bcast(payload.data(), size, MPI_BYTE, root, inter);
    payload.require_holds(1, root == MPI_PROC_NULL ? 0 : size);
  }
  const int own = rank_in();
  std::vector<int> remote_ranks;
  remote_ranks.reserve(static_cast<size_t>(remote_size));
  int remote_sum = 0;
  for (int rank = 1 - parity; rank < size_of(); rank += 2) remote_sum += remote_ranks.emplace_back(rank);

  int value = -1;
  MPI_Allreduce(&own, &value, 1, MPI_INT, MPI_SUM, inter);
  EXPECT_EQ(value, remote_sum);
  value = -1;
  MPI_Reduce(&own, &value, 1, MPI_INT, MPI_SUM, root, inter);
  EXPECT_EQ(value, root == MPI_ROOT ? remote_sum : -1);
  value = -1;
  MPI_Scatter(remote_ranks.data(), 1, MPI_INT, &value, 1, MPI_INT, root, inter);
  EXPECT_EQ(value, parity == 1 ? own : -1);
  std::vector<int> gathered(remote_ranks.size());
  MPI_Gather(&own, 1, MPI_INT, gathered.data(), 1, MPI_INT, root, inter);
  require(root != MPI_ROOT || gathered == remote_ranks, "the gather gave other ranks");
  MPI_Barrier(inter);
}

constexpr int kTagsUnderUcx = 1 << 17;

// The kept one overlaps each that could get its tag again, in either order. Tags matter between nodes.
TEST(ManyPersistentCollectives, NeverShareATag) {
  constexpr int kBytes = 100;
  const Communicator comm = Communicator::duplicate();
  std::array payloads{Payload::blank(kBytes), Payload::blank(kBytes)};
  std::vector<MPI_Request> requests(2);
  const auto make = [&](size_t index) {
    SM_LL_PERSISTENT(Bcast)
    (payloads.at(index).data(), kBytes, MPI_BYTE, 0, comm, MPI_INFO_NULL, &requests[index]);
  };
  make(0);
  for (int made = 1; made < 2 * kTagsUnderUcx + 4; ++made) {
    make(1);
    if ((made + 4) % kTagsUnderUcx < 8) {
      for (size_t turn = 0; turn < 2; ++turn) {
        const size_t index = rank_in() == 0 ? turn : 1 - turn;
        if (rank_in() == 0)
          std::memcpy(payloads.at(index).data(), Payload::filled(kBytes, key_of(made, index)).data(), kBytes);
        MPI_Start(&requests[index]);
      }
      MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
      for (size_t index = 0; index < 2; ++index)
        payloads.at(index).require_holds(key_of(made, index), kBytes);
    }
    MPI_Request_free(&requests[1]);
  }
  MPI_Request_free(requests.data());
}

TEST(ManyPersistentCollectives, GiveAnErrorIfAllTagsAreHeld) {
  const Communicator comm = Communicator::duplicate();
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  std::vector<MPI_Request> requests;
  const auto make = [&] { return SM_LL_PERSISTENT(Barrier)(comm, MPI_INFO_NULL, &requests.emplace_back()); };
  while (requests.size() < kTagsUnderUcx) ASSERT_EQ(make(), MPI_SUCCESS);
  for (const bool frees : {rank_in() == 0, rank_in() != 0}) {
    EXPECT_NE(make(), MPI_SUCCESS);
    requests.pop_back();
    if (frees) MPI_Request_free(&requests[7]);
  }
  ASSERT_EQ(make(), MPI_SUCCESS);
  MPI_Start(&requests.back());
  EXPECT_EQ(MPI_Wait(&requests.back(), MPI_STATUS_IGNORE), MPI_SUCCESS);
  std::erase(requests, MPI_REQUEST_NULL);
  for (MPI_Request& request : requests) MPI_Request_free(&request);
}

TEST(LooseCounts, ABroadcastMayLeaveRoomUnused) {
  for (const Mode mode : kModes) {
    for (const int size : {1, 3000, 600'000}) {
      for (const int room : {size + 1, 700'000}) {
        Payload payload = rank_in() == 0 ? Payload::filled(size, 1) : Payload::blank(room);
        call_in(mode, 1, SM_LL_FORMS(Bcast, Ibcast), payload.data(), payload.size(), MPI_BYTE, 0,
                MPI_COMM_WORLD);
        payload.require_holds(1, size);
      }
    }
  }
}

int errors = 0;

// It uses MPI, so it must run outside our poll and lock.
void count_truncation(MPI_Comm*, int* error, ...) {
  int one = *error == MPI_ERR_TRUNCATE ? 1 : 0;
  MPI_Sendrecv_replace(&one, 1, MPI_INT, 0, 0, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
  errors += one;
}

TEST(LooseCounts, OthersGiveAnErrorAndTheNextCallWorks) {
  const Communicator comm = Communicator::with_handler(count_truncation);
  constexpr int kLarge = 100'000;
  std::vector<int> out(static_cast<size_t>(kLarge * size_of()));
  std::vector<int> in = out;
  for (const Mode mode : {Mode::kBlocking, Mode::kNonblocking}) {
    for (const auto& [of_first, of_others] : {std::pair{2, 1}, {kLarge, 1}, {1, kLarge}}) {
      const int count = rank_in() == 0 ? of_first : of_others;
      const auto require_error = [&](auto... arguments) {
        errors = 0;
        call_in(mode, 1, arguments..., static_cast<MPI_Comm>(comm));
        MPI_Allreduce(MPI_IN_PLACE, &errors, 1, MPI_INT, MPI_SUM, comm);
        EXPECT_GE(errors, 1);
      };
      const auto with_blocks = [&](auto blocking, auto nonblocking, auto persistent, auto... root) {
        require_error(blocking, nonblocking, persistent, out.data(), count, MPI_INT, in.data(), count,
                      MPI_INT, root...);
      };
      require_error(SM_LL_FORMS(Bcast, Ibcast), out.data(), count, MPI_INT, of_first > of_others ? 0 : 1);
      require_error(SM_LL_FORMS(Allreduce, Iallreduce), out.data(), in.data(), count, MPI_INT, MPI_SUM);
      require_error(SM_LL_FORMS(Reduce, Ireduce), out.data(), in.data(), count, MPI_INT, MPI_SUM, 0);
      with_blocks(SM_LL_FORMS(Gather, Igather), 0);
      with_blocks(SM_LL_FORMS(Scatter, Iscatter), 0);
      with_blocks(SM_LL_FORMS(Allgather, Iallgather));
      with_blocks(SM_LL_FORMS(Alltoall, Ialltoall));
    }
  }
}

// Which of a sum and a barrier are ours follows from the job's settings.
std::pair<bool, bool> calls_that_are_ours() {
  const auto is_ours = [](Collective kind) {
    const uint64_t before = counter("shared_collectives") + counter("message_collectives");
    run_checked({.kind = kind, .count = 4}, MPI_COMM_WORLD);
    return counter("shared_collectives") + counter("message_collectives") != before;
  };
  return {is_ours(Collective::kAllreduce), is_ours(Collective::kBarrier)};
}

TEST(SiteControl, AForcedAllreduceIsTuneds) { EXPECT_EQ(calls_that_are_ours(), std::pair(false, true)); }
TEST(SiteControl, AHigherPriorityWins) { EXPECT_EQ(calls_that_are_ours(), std::pair(false, false)); }

TEST(Counters, DataInMessagesIsNotCountedAsShared) {
  const uint64_t shared = counter("shared_collectives");
  const uint64_t by_messages = counter("message_collectives");
  run_checked({.kind = Collective::kAlltoall, .count = 100'000}, MPI_COMM_WORLD);
  EXPECT_EQ(counter("shared_collectives"), shared);
  EXPECT_EQ(counter("message_collectives"), by_messages + 1);
}

TEST(RandomCollectives, MatchTheModel) {
  run_random_collectives(options().seed, scaled(1500), MPI_COMM_WORLD);
}

// A digest of a sum whose terms differ so much in size that any other order gives other bits.
uint64_t digest_of_sum(int count, MPI_Comm comm, Mode mode = Mode::kBlocking) {
  Random random(key_of(options().seed, rank_in(comm)));
  std::vector<double> terms(static_cast<size_t>(count));
  for (double& term : terms) {
    const double mantissa = static_cast<double>(static_cast<int64_t>(random.next()));
    term = std::ldexp(mantissa, random.below(8));
  }
  std::vector<uint64_t> sums(terms.size());
  call_in(mode, 1, SM_LL_FORMS(Allreduce, Iallreduce), terms.data(), sums.data(), count, MPI_DOUBLE, MPI_SUM,
          comm);
  uint64_t digest = 0;
  for (const uint64_t bits : sums) digest = key_of(digest, bits);
  return digest;
}

constexpr int kSumCounts[] = {1, 6, 100, 1000, 20'000};

TEST(SameBits, OnEveryRankWhoeverComesLast) {
  for (const int count : kSumCounts) {
    uint64_t first = digest_of_sum(count, MPI_COMM_WORLD);
    MPI_Bcast(&first, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
    for (int late = 0; late < std::min(size_of(), 9); ++late) {
      if (rank_in() == late) sleep_for(0.001);
      require(digest_of_sum(count, MPI_COMM_WORLD) == first, "a sum of {} doubles has other bits", count);
    }
  }
}

TEST(SameBits, FromBlockingAndNonblockingCalls) {
  if (!has_our_collectives()) return;
  for (const int count : kSumCounts) {
    const uint64_t first = digest_of_sum(count, MPI_COMM_WORLD);
    for (const Mode mode : kModes) EXPECT_EQ(digest_of_sum(count, MPI_COMM_WORLD, mode), first);
  }
}

// Rank 1 leaves all of rank 0's slots unread, so rank 0's part of a sum goes in a message.
TEST(FallBack, SumsHaveTheSameBitsOnTheFallBackPath) {
  SM_LL_NEEDS_RANKS(2);
  const Communicator late = Communicator::duplicate();
  const auto hold_slots = [&] {
    for (int call = 0, value = 0; call < 64; ++call) MPI_Bcast(&value, 1, MPI_INT, 0, late);
  };
  for (const int count : {1, 6, 100}) {
    const uint64_t before = counter("message_collectives");
    const uint64_t in_shared_memory = digest_of_sum(count, MPI_COMM_WORLD);
    EXPECT_EQ(counter("message_collectives"), before);
    if (rank_in() != 1) hold_slots();
    const uint64_t shared = counter("shared_collectives");
    const uint64_t by_messages = counter("message_collectives");
    EXPECT_EQ(digest_of_sum(count, MPI_COMM_WORLD), in_shared_memory);
    EXPECT_EQ(counter("message_collectives"), by_messages + 1);
    EXPECT_EQ(counter("shared_collectives"), shared + 1);
    if (rank_in() == 1) hold_slots();
    MPI_Barrier(late);
    MPI_Barrier(late);
  }
}

TEST(SameBits, OnHundredsOfCommunicators) {
  std::vector<Communicator> comms;
  while (std::ssize(comms) < scaled(300)) comms.push_back(Communicator::duplicate());
  for (const int count : kSumCounts) {
    const uint64_t first = digest_of_sum(count, MPI_COMM_WORLD);
    for (const Communicator& comm : comms) {
      require(digest_of_sum(count, comm) == first, "a sum of {} doubles has other bits", count);
    }
  }
}

}  // namespace
}  // namespace sm_ll::mpi_test
