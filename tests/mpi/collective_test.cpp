#include <cmath>
#include <cstring>

#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"

namespace sm_ll::mpi_test {
namespace {

// Runs every collective with each count; `adjust` may change the call. Roots rotate.
void sweep(const std::vector<int>& counts, const std::function<void(CollectiveCall&)>& adjust) {
  Random random(options().seed);
  int turn = 0;
  for (int kind = 0; kind < kCollectives; ++kind) {
    for (const int count : counts) {
      CollectiveCall call{.kind = static_cast<Collective>(kind),
                          .count = count,
                          .root = turn++ % size_of(),
                          .key = random.next()};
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

TEST(RandomCollectives, MatchTheModel) {
  run_random_collectives(options().seed, scaled(1500), MPI_COMM_WORLD);
}

// A digest of a sum whose terms differ so much in size that any other order gives other bits.
uint64_t digest_of_sum(int count, MPI_Comm comm) {
  Random random(key_of(options().seed, rank_in(comm)));
  std::vector<double> terms(static_cast<size_t>(count));
  for (double& term : terms) {
    const double mantissa = static_cast<double>(static_cast<int64_t>(random.next()));
    term = std::ldexp(mantissa, random.below(8));
  }
  std::vector<uint64_t> sums(terms.size());
  MPI_Allreduce(terms.data(), sums.data(), count, MPI_DOUBLE, MPI_SUM, comm);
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

// While one rank is late, the threads of the others have more sums open than shared memory has room for, so
// some go over messages.
TEST(Threads, SumsHaveTheSameBitsOnTheFallBackPath) {
  SM_LL_NEEDS_THREADS();
  constexpr int kThreads = 12;
  std::vector<Communicator> comms;
  while (comms.size() < kThreads) comms.push_back(Communicator::duplicate());
  for (const int count : kSumCounts) {
    const uint64_t alone = digest_of_sum(count, MPI_COMM_WORLD);
    if (rank_in() == count % size_of()) sleep_for(0.02);
    in_threads(kThreads, [&](int thread) {
      require(digest_of_sum(count, comms[static_cast<size_t>(thread)]) == alone,
              "a sum of {} doubles has other bits", count);
    });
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
