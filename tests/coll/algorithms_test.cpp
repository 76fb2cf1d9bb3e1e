#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "tests/coll/simulation.hpp"

namespace sm_ll::coll::test {
namespace {

enum class Kind {
  barrier,
  bcast,
  gather,
  scatter,
  allgather,
  alltoall,
  reduce,
  allreduce,
  reduce_scatter,
  scan,
  exscan
};
constexpr std::array kKinds{Kind::barrier,        Kind::bcast,    Kind::gather, Kind::scatter,
                            Kind::allgather,      Kind::alltoall, Kind::reduce, Kind::allreduce,
                            Kind::reduce_scatter, Kind::scan,     Kind::exscan};
constexpr std::array<Algorithm, kKinds.size()> kAlgorithms{
    barrier, bcast, gather, scatter, allgather, alltoall, reduce, reduce, reduce_scatter, scan, exscan};

using Values = std::vector<uint32_t>;

// One call on all ranks, with its buffers and the right results.
class Case {
 public:
  // `odd_rank` names `odd_count` instead of `count`.
  Case(Kind kind, int ranks, size_t count, int root, int odd_rank = -1, size_t odd_count = 0)
      : kind_(kind), ranks_(static_cast<size_t>(ranks)), count_(count), root_(static_cast<size_t>(root)) {
    const bool sends_blocks = is(Kind::scatter) || is(Kind::alltoall) || is(Kind::reduce_scatter);
    const bool receives_blocks = is(Kind::gather) || is(Kind::allgather) || is(Kind::alltoall);
    for (int rank = 0; rank < ranks; ++rank) {
      const size_t own = rank == odd_rank ? odd_count : count;
      const bool is_root = rank == root;
      Values& out = out_.emplace_back(sends_blocks && (is_root || !is(Kind::scatter)) ? own * ranks_ : own);
      for (size_t index = 0; index < out.size(); ++index)
        out[index] = value(static_cast<size_t>(rank), index);
      Values& in = in_.emplace_back(receives_blocks && (is_root || !is(Kind::gather)) ? own * ranks_ : own);
      Call& call = calls.emplace_back();
      call.send.first = {is(Kind::bcast) && !is_root ? in.data() : out.data(),
                         is(Kind::reduce_scatter) ? out.size() : own, MPI_UINT32_T};
      call.receive.first = {in.data(), own, MPI_UINT32_T};
      call.root = is(Kind::allreduce) || is(Kind::allgather) ? kEveryRank : root;
      call.operation = MPI_SUM;
    }
  }

  Algorithm algorithm() const { return kAlgorithms.at(static_cast<size_t>(kind_)); }

  // The first rank with a wrong result, or -1.
  int wrong_rank() const {
    Values sums(is(Kind::reduce_scatter) ? count_ * ranks_ : count_);
    const bool is_scan = is(Kind::scan) || is(Kind::exscan);
    const auto add = [&](size_t rank) {
      std::ranges::transform(sums, out_[rank], sums.begin(), std::plus());
    };
    for (size_t rank = 0; rank < ranks_ && kind_ >= Kind::reduce && !is_scan; ++rank) add(rank);
    for (size_t rank = 0; rank < ranks_; ++rank) {
      if (is(Kind::scan)) add(rank);
      for (size_t index = 0; index < in_[rank].size(); ++index) {
        if (in_[rank][index] != expected(rank, index, sums)) return static_cast<int>(rank);
      }
      if (is(Kind::exscan)) add(rank);
    }
    return -1;
  }

  std::vector<Call> calls;

 private:
  bool is(Kind kind) const { return kind_ == kind; }
  static uint32_t value(size_t rank, size_t index) {
    return static_cast<uint32_t>((rank + 1) * 0x9e3779b1 * (2 * index + 1) + index);
  }

  uint32_t expected(size_t rank, size_t index, const Values& sums) const {
    switch (kind_) {
      case Kind::barrier:
        return 0;
      case Kind::bcast:
        return rank == root_ || index >= count_ ? 0 : value(root_, index);
      case Kind::gather:
      case Kind::allgather:
        return is(Kind::gather) && rank != root_ ? 0 : value(index / count_, index % count_);
      case Kind::scatter:
        return value(root_, rank * count_ + index);
      case Kind::alltoall:
        return value(index / count_, rank * count_ + index % count_);
      case Kind::reduce_scatter:
        return sums[rank * count_ + index];
      default:
        return is(Kind::reduce) && rank != root_ ? 0 : sums[index];
    }
  }

  Kind kind_;
  size_t ranks_;
  size_t count_;
  size_t root_;
  std::vector<Values> out_;
  std::vector<Values> in_;
};

Machine oversubscribed(Machine machine) {
  machine.is_oversubscribed = true;
  return machine;
}

Machine with_area(size_t bytes, Machine machine) {
  machine.area_bytes = bytes;
  return machine;
}

std::vector<Machine> small_machines() {
  return {Machine::of(2),
          Machine::of(3),
          Machine::of(9),
          Machine::of(37),
          oversubscribed(Machine::of(27)),
          with_area(0, Machine::of(5)),
          with_area(12 << 10, Machine::of(35)),
          Machine::of(2, 2, true),
          Machine::of(23, 3),
          Machine::of(22, 6, true)};
}

// Fewer elements where each rank has a block for every other.
size_t limited(Kind kind, int ranks, size_t count) {
  const bool is_square = kind == Kind::alltoall || kind == Kind::allgather || kind == Kind::reduce_scatter;
  return std::min(count, size_t{1'000'000} / static_cast<size_t>(is_square ? ranks * ranks : ranks));
}

std::string name_of(const Machine& machine, Kind kind, size_t count) {
  return "kind " + std::to_string(static_cast<int>(kind)) + ", count " + std::to_string(count) + ", " +
         std::to_string(machine.ranks()) + " ranks, last on node " + std::to_string(machine.node_of.back());
}

void match_the_model(const Machine& machine, std::initializer_list<size_t> counts) {
  Simulation simulation(machine);
  int root = 0;
  for (const Kind kind : kKinds) {
    for (const size_t count : counts) {
      SCOPED_TRACE(name_of(machine, kind, count));
      root = (root * 7 + 1) % machine.ranks();
      const Case its(kind, machine.ranks(), limited(kind, machine.ranks(), count), root);
      ASSERT_EQ(simulation.run(its.algorithm(), its.calls), std::vector<int>(its.calls.size()));
      ASSERT_EQ(its.wrong_rank(), -1);
    }
  }
}

TEST(Algorithms, MatchTheModel) {
  for (const Machine& machine : small_machines()) match_the_model(machine, {1, 11, 300, 2500, 9001, 600'001});
}

TEST(Algorithms, MatchTheModelOnFullNodes) {
  for (const Machine& machine : {Machine::of(256), oversubscribed(Machine::of(130)), Machine::of(200, 7)})
    match_the_model(machine, {2, 45, 5000});
}

TEST(Algorithms, CountsThatDifferGiveAnErrorAndLeaveNothingBehind) {
  constexpr std::array<size_t, 4> kCounts{1, 2, 3000, 70'000};
  for (const Machine& machine : small_machines()) {
    Simulation simulation(machine);
    const int ranks = machine.ranks();
    int turn = 0;
    for (const Kind kind : std::span(kKinds).subspan(1)) {
      for (size_t pair = 0; pair < kCounts.size() * kCounts.size(); ++pair, ++turn) {
        const size_t count = limited(kind, 4 * ranks, kCounts.at(pair / kCounts.size()));
        const size_t odd_count = limited(kind, 4 * ranks, kCounts.at(pair % kCounts.size()));
        if (count == odd_count) continue;
        SCOPED_TRACE(name_of(machine, kind, count) + " against " + std::to_string(odd_count));
        const int root = turn % 3 % ranks;
        const int odd_rank = turn / 2 % ranks;
        const Case its(kind, ranks, count, root, odd_rank, odd_count);
        const std::vector<int> errors = simulation.run(its.algorithm(), its.calls);
        const bool has_spare_room = kind == Kind::bcast && (odd_rank == root) == (odd_count < count);
        ASSERT_EQ(!std::ranges::contains(errors, MPI_ERR_TRUNCATE), has_spare_room);
        ASSERT_TRUE(!has_spare_room || odd_rank == root || its.wrong_rank() == -1);
      }
    }
  }
}

// The first element of a sum whose terms differ so much in size that any other order gives other bits.
double sum_on(const Machine& machine, Algorithm algorithm, size_t count) {
  std::mt19937_64 random(1);
  std::vector<std::vector<double>> terms;
  std::vector<Call> calls;
  for (int rank = 0; rank < machine.ranks(); ++rank) {
    const double term = std::ldexp(static_cast<double>(static_cast<int64_t>(random())), rank % 9);
    const Blocks own{{terms.emplace_back(count, term).data(), count, MPI_DOUBLE}};
    calls.push_back(
        {.send = own, .receive = own, .root = kEveryRank, .is_in_place = true, .operation = MPI_SUM});
  }
  Simulation(machine).run(algorithm, calls);
  for (const auto& sums : std::span(terms).last(algorithm == reduce ? terms.size() : 1))
    EXPECT_EQ(std::ranges::count(sums, terms.back()[0]), std::ssize(sums));
  return terms.back()[0];
}

TEST(Algorithms, BitsDependOnlyOnWhichRanksShareANode) {
  for (const Machine& machine : {Machine::of(7), Machine::of(100), Machine::of(90, 5, true)}) {
    const double sum = sum_on(machine, reduce, 1);
    for (const size_t count : {1U, 100U, 3000U, 20'000U}) {
      const double prefix = sum_on(machine, scan, count);
      for (const Machine& other : {machine, oversubscribed(machine), with_area(0, machine)}) {
        EXPECT_EQ(sum_on(other, reduce, count), sum);
        EXPECT_EQ(sum_on(other, scan, count), prefix);
      }
    }
  }
}

Work work_of(Simulation& simulation, Kind kind, size_t count) {
  const Case its(kind, simulation.ranks(), count, simulation.ranks() / 3);
  return simulation.count(its.algorithm(), its.calls);
}

TEST(Work, NoLineHasMoreThan32Readers) {
  for (const int ranks : {32, 33, 128, 256}) {
    Simulation simulation(Machine::of(ranks));
    for (const Kind kind : kKinds) {
      for (const size_t count : {2U, 16U, 10'000U}) {
        const size_t readers = work_of(simulation, kind, limited(kind, ranks, count)).max_readers_of_a_slot;
        EXPECT_TRUE(readers >= 1 && readers <= 32)
            << name_of(Machine::of(ranks), kind, count) << ": " << readers;
      }
    }
  }
}

TEST(Work, SmallDataTakesFewStepsAndNoMessages) {
  for (const int ranks : {64, 128, 256}) {
    Simulation simulation(Machine::of(ranks));
    for (const Kind kind : kKinds) {
      SCOPED_TRACE(name_of(Machine::of(ranks), kind, 16));
      const Work work = work_of(simulation, kind, 16);
      const size_t reads_of_a_rank = kind == Kind::alltoall ? 17 : kind >= Kind::scan ? 12 : 2;
      EXPECT_LE(work.rounds, 7);
      EXPECT_LE(work.slots_read, reads_of_a_rank * static_cast<size_t>(ranks));
      EXPECT_EQ(work.messages, 0);
      if (reads_of_a_rank == 2) {
        EXPECT_LE(work.slots_read_across_sockets, 2);
      }
    }
  }
}

TEST(Work, LargeDataMovesAboutAsOftenAsItMust) {
  constexpr size_t kRanks = 256;
  constexpr size_t kBytes = kRanks * 512;
  Simulation simulation(Machine::of(kRanks));
  const auto copies = [&](Kind kind, size_t bytes) {
    const Work work = work_of(simulation, kind, bytes / sizeof(uint32_t));
    EXPECT_LE(work.messages, 64 * kRanks);
    return static_cast<double>(work.message_bytes) / (kRanks * kBytes);
  };
  EXPECT_LE(copies(Kind::allreduce, kBytes), 2.2);
  EXPECT_LE(copies(Kind::reduce, kBytes), 1.1);
  EXPECT_LE(copies(Kind::reduce_scatter, kBytes / kRanks), 1.1);
  EXPECT_LE(copies(Kind::allgather, kBytes / kRanks), 1.1);
}

TEST(Work, NoRankTalksToAllOthersAcrossNodes) {
  Simulation simulation(Machine::of(256, 8, true));
  for (const Kind kind : kKinds) {
    for (const size_t count : {2U, 1024U, 100'000U}) {
      if (kind == Kind::alltoall && count != 2) continue;
      EXPECT_LE(work_of(simulation, kind, limited(kind, 256, count)).max_remote_peers, 24)
          << name_of(Machine::of(256, 8, true), kind, count);
    }
  }
}

}  // namespace
}  // namespace sm_ll::coll::test
