// Many peers, many communicators, many hours.
#include <malloc.h>

#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"
#include "tests/mpi/models/traffic_model.hpp"

namespace sm_ll::mpi_test {
namespace {

void require_default_budget() {
  if (!claims_sm_ll()) return;
  const auto budget = uint64_t{448} * kKiB * static_cast<uint64_t>(size_of());
  EXPECT_GT(counter("segment_bytes"), 0U);
  EXPECT_LE(counter("segment_bytes"), budget);
}

// Every pair has its own count.
TEST(ManyRanks, EveryPairGetsItsCount) {
  const int rank = rank_in();
  const int ranks = size_of();
  const auto count_for = [](int from, int to) { return 1 + Random(key_of(from, to)).below(scaled(40)); };
  const auto size_for = [](int from, int to, int index) {
    Random random(key_of(from, to, index));
    return random.size_up_to(random.one_in(50) ? 20'000 : 100);
  };
  Transfers transfers;
  int expected = 0;
  for (int step = 0; step < ranks; ++step) {
    const int to = (rank + step) % ranks;
    expected += count_for(to, rank);
    for (int index = 0; index < count_for(rank, to); ++index) {
      transfers.send(size_for(rank, to, index), key_of(rank, to, index), to);
    }
  }
  std::vector<int> received(static_cast<size_t>(ranks));
  for (; expected > 0; --expected) {
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &status);
    const int from = status.MPI_SOURCE;
    const int index = received.at(static_cast<size_t>(from))++;
    require(index < count_for(from, rank), "rank {} sent only {} messages, but more came", from, index);
    receive_checked(size_for(from, rank, index), key_of(from, rank, index), from);
  }
  transfers.finish();
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_FALSE(has_arrived(MPI_ANY_SOURCE, MPI_ANY_TAG));
  require_default_budget();
}

// Rank 0 has more busy peers than it has fast boxes, in both directions, and then other ones.
TEST(ManyRanks, MoreBusyPeersThanBoxes) {
  constexpr int kBusy = 40;
  constexpr int kRounds = 100;  // Boxes change hands after two reviews, which on 256 ranks take 26 rounds.
  SM_LL_NEEDS(size_of() > kBusy + 20, "61 ranks");
  for (const int first : {1, size_of() - kBusy}) {
    const uint64_t boxed = counter("box_sends");
    const uint64_t listed = counter("list_sends");
    for (int round = 0; round < kRounds; ++round) {
      Transfers transfers;
      for (int peer = first; peer < first + kBusy; ++peer) {
        if (rank_in() != 0 && rank_in() != peer) continue;
        transfers.receive(round * 9, key_of(round, peer), rank_in() == 0 ? peer : 0);
        transfers.send(round * 9, key_of(round, peer), rank_in() == 0 ? peer : 0);
      }
      transfers.finish();
    }
    if (rank_in() == 0 && claims("lane_messages")) {
      EXPECT_GT(counter("box_sends") - boxed, unsigned{kBusy * kRounds / 4});
      EXPECT_GT(counter("list_sends") - listed, unsigned{8 * kRounds});
    }
  }
}

TEST(ManyRanks, EachCollective) {
  Random random(options().seed);
  for (int kind = 0; kind < kCollectives; ++kind) {
    run_checked({.kind = static_cast<Collective>(kind), .count = 3, .root = random.below(size_of())},
                MPI_COMM_WORLD);
  }
  for (const Collective kind : {Collective::kBcast, Collective::kReduce, Collective::kAllreduce}) {
    run_checked({.kind = kind, .count = 10'000, .root = random.below(size_of())}, MPI_COMM_WORLD);
  }
}

TEST(ManyCommunicators, AllWorkAndABusyOneGetsSharedMemory) {
  Random random(options().seed);
  const Ring ring = rings().back();
  const auto use = [&](MPI_Comm comm) {
    const auto kind = static_cast<Collective>(random.below(kCollectives));
    run_checked({.kind = kind, .count = 4, .root = random.below(size_of()), .key = random.next()}, comm);
    send_checked(8, 1, ring.to, 0, comm);
    receive_checked(8, 1, ring.from, 0, comm);
  };
  std::vector<Communicator> comms;
  while (std::ssize(comms) < scaled(3000)) use(comms.emplace_back(Communicator::duplicate()));
  // Freed in any order, and replaced by ones that get their context ids.
  for (int round = 0; round < scaled(500); ++round) {
    Communicator& comm = comms[random.next() % comms.size()];
    use(comm);
    comm = Communicator::duplicate();
    use(comm);
  }
  require_default_budget();

  const auto keep_busy = [&](int calls) {
    for (int call = 0; call < calls; ++call)
      run_checked({.kind = Collective::kAllreduce, .count = 1}, comms.back());
  };
  keep_busy(scaled(5000));
  const uint64_t before = counter("shared_collectives");
  keep_busy(100);
  if (claims("shared_collectives")) {
    EXPECT_GE(counter("shared_collectives") - before, 100U);
  }
}

TEST(RandomTraffic, ObeysTheMatchingRules) {
  const BsendSpace space(kTrafficBsendBytes);
  run_random_traffic(options().seed, scaled(150), MPI_COMM_WORLD);
}

// Collective. It leaves out the working memory that the last few large calls happened to need.
int64_t memory_in_use() {
  for (int call = 0; call < 1024; ++call) MPI_Barrier(MPI_COMM_WORLD);
  malloc_trim(0);
  return private_bytes();
}

TEST(ManyCalls, GiveBackTheWorkingMemoryOfALargeOne) {
  const int64_t before = memory_in_use();
  run_checked({.kind = Collective::kAlltoall, .count = kMiB, .in_place = true}, MPI_COMM_WORLD);
  EXPECT_LE(memory_in_use() - before, kMiB);
}

TEST(Soak, MixedTrafficInFlatMemory) {
  SM_LL_NEEDS_RANKS(2);
  const BsendSpace space(kTrafficBsendBytes);
  // Once: Open MPI itself leaks two small blocks in each MPI_Intercomm_create.
  const Communicator evens_and_odds = Communicator::evens_and_odds();
  uint64_t turn = 0;
  const auto run_for = [&](double seconds) {
    const double end = now() + seconds;
    for (int goes_on = 1; goes_on != 0; MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD)) {
      run_random_traffic(key_of(options().seed, ++turn), scaled(10), MPI_COMM_WORLD, evens_and_odds);
      run_random_collectives(key_of(options().seed, ++turn), scaled(50), MPI_COMM_WORLD);
      goes_on = now() < end ? 1 : 0;
    }
    return memory_in_use();
  };
  const int64_t warm = run_for(options().soak_seconds / 4);
  const int64_t growth = run_for(options().soak_seconds * 3 / 4) - warm;
  if (options().verbose) fmt::print("rank {}: {} turns, {} KiB of growth\n", rank_in(), turn, growth / kKiB);
  EXPECT_LE(growth, 4 * kMiB);
}

}  // namespace
}  // namespace sm_ll::mpi_test
