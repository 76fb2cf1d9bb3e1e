// No rank may get far ahead of a slow one in a loop of collectives that are no barrier, and none waits
// where it would not in Open MPI.
#include "tests/mpi/harness/test.hpp"
#include "tests/mpi/models/collective_model.hpp"

namespace sm_ll::mpi_test {
namespace {

// In calls of 1 KiB: the slots, the limit on unexpected data, what the sender copies aside, and its pool.
constexpr int kWindow = 64 + 512 + 512 + 512;

// In every loop, data flows from world rank 0 to the last one, or on an intercommunicator to rank 1.
class Loops {
 public:
  struct Loop {
    const char* name;
    std::function<void()> call;
  };

  Loops(MPI_Comm comm, int bytes) : comm_(comm), count_(bytes / 4) {
    int is_inter = 0;
    MPI_Comm_test_inter(comm, &is_inter);
    if (is_inter != 0) {
      slow_rank = 1;
      first_ = root_in_other_group(0);
      last_ = root_in_other_group(1);
    }
    for (size_t peer = 0; peer < places_.size(); ++peer) places_[peer] = static_cast<int>(peer) * count_;
    add_rooted();
    add_nonblocking();
    if (is_inter == 0) add_unrooted();
  }

  // Makes call number `number`, whose data is that number, and checks that it is what the slow rank got.
  void step(const Loop& loop, int number) {
    for (size_t place = 0; place < out_.size(); place += static_cast<size_t>(count_)) out_[place] = number;
    in_[0] = rank_ == 0 ? number : -1;
    loop.call();
    require(rank_ != slow_rank || in_[0] == number, "call {} gave the data of call {}", number, in_[0]);
  }

  int slow_rank = size_of() - 1;
  std::vector<Loop> all;

 private:
  [[nodiscard]] int root_in_other_group(int world_rank) const {
    if (rank_ % 2 != world_rank % 2) return world_rank / 2;
    return rank_ == world_rank ? MPI_ROOT : MPI_PROC_NULL;
  }

  void add_rooted() {
    int* in = in_.data();
    const int* out = out_.data();
    const int* counts = counts_.data();
    const int* places = places_.data();
    all = {{"bcast", [=, this] { MPI_Bcast(in, count_, MPI_INT, first_, comm_); }},
           {"reduce", [=, this] { MPI_Reduce(out, in, count_, MPI_INT, MPI_MAX, last_, comm_); }},
           {"gather", [=, this] { MPI_Gather(out, count_, MPI_INT, in, count_, MPI_INT, last_, comm_); }},
           {"gatherv",
            [=, this] { MPI_Gatherv(out, count_, MPI_INT, in, counts, places, MPI_INT, last_, comm_); }},
           {"scatter", [=, this] { MPI_Scatter(out, count_, MPI_INT, in, count_, MPI_INT, first_, comm_); }},
           {"scatterv",
            [=, this] { MPI_Scatterv(out, counts, places, MPI_INT, in, count_, MPI_INT, first_, comm_); }}};
  }

  void add_nonblocking() {
    int* in = in_.data();
    const int* out = out_.data();
    const int* counts = counts_.data();
    const int* places = places_.data();
    const auto add = [this](const char* name, auto start, auto... arguments) {
      all.push_back({name, [=, this] {
                       MPI_Request request = MPI_REQUEST_NULL;
                       start(arguments..., comm_, &request);
                       MPI_Wait(&request, MPI_STATUS_IGNORE);
                     }});
    };
    add("ibcast", MPI_Ibcast, in, count_, MPI_INT, first_);
    add("ireduce", MPI_Ireduce, out, in, count_, MPI_INT, MPI_MAX, last_);
    add("igather", MPI_Igather, out, count_, MPI_INT, in, count_, MPI_INT, last_);
    add("igatherv", MPI_Igatherv, out, count_, MPI_INT, in, counts, places, MPI_INT, last_);
    add("iscatter", MPI_Iscatter, out, count_, MPI_INT, in, count_, MPI_INT, first_);
    add("iscatterv", MPI_Iscatterv, out, counts, places, MPI_INT, in, count_, MPI_INT, first_);
  }

  void add_unrooted() {
    int* in = in_.data();
    const int* out = out_.data();
    const std::vector<int> nothing(counts_.size());
    std::vector<int> to_last = nothing;
    std::vector<int> from_first = nothing;
    to_last.back() = from_first.front() = count_;
    all.push_back({"scan", [=, this] { MPI_Scan(out, in, count_, MPI_INT, MPI_MAX, comm_); }});
    all.push_back({"exscan", [=, this] { MPI_Exscan(out, in, count_, MPI_INT, MPI_MAX, comm_); }});
    all.push_back({"sparse reduce_scatter",
                   [=, this] { MPI_Reduce_scatter(out, in, to_last.data(), MPI_INT, MPI_MAX, comm_); }});
    all.push_back({"sparse alltoallv", [=, this] {
                     MPI_Alltoallv(out, (rank_ == 0 ? to_last : nothing).data(), places_.data(), MPI_INT, in,
                                   (rank_ == slow_rank ? from_first : nothing).data(), places_.data(),
                                   MPI_INT, comm_);
                   }});
  }

  MPI_Comm comm_;
  int count_;
  int rank_ = rank_in();
  int first_ = 0;
  int last_ = size_of() - 1;
  std::vector<int> counts_ = std::vector<int>(static_cast<size_t>(size_of()), count_);
  std::vector<int> places_ = counts_;
  std::vector<int> out_ = std::vector<int>(static_cast<size_t>(size_of() * count_));
  std::vector<int> in_ = out_;
};

// The slow rank stays in MPI, where it could take any amount of data, and listens for word that rank 0 has
// got past a window on each edge between them.
void require_bounded_lead(MPI_Comm comm) {
  const int too_far = kWindow * (size_of() - 1);
  Loops loops(comm, kKiB);
  for (const Loops::Loop& loop : loops.all) {
    begin_step(loop.name);
    for (int number = 0; number <= too_far; ++number) {
      if (number == 0 && rank_in() == loops.slow_rank) {
        require(!signal_arrives_within(0.04), "rank 0 got {} calls ahead", too_far);
      }
      loops.step(loop, number);
    }
    if (rank_in() == 0) send_signal(loops.slow_rank);
    if (rank_in() == loops.slow_rank) receive_signal(0);
  }
}

TEST(RunAhead, IsBounded) {
  SM_LL_NEEDS_RANKS(2);
  require_bounded_lead(MPI_COMM_WORLD);
}

TEST(RunAhead, IsBoundedOnIntercommunicators) {
  SM_LL_NEEDS_RANKS(2);
  require_bounded_lead(Communicator::evens_and_odds());
}

TEST(RunAhead, IsBoundedAmongHundredsOfCommunicators) {
  SM_LL_NEEDS_RANKS(2);
  std::vector<Communicator> comms;
  while (std::ssize(comms) < scaled(300)) {
    comms.push_back(Communicator::duplicate());
    for (int call = 0; call < 20; ++call) MPI_Barrier(comms.back());
  }
  require_bounded_lead(comms.back());
}

TEST(RunAhead, CostsNoMemory) {
  SM_LL_NEEDS_RANKS(2);
  Loops loops(MPI_COMM_WORLD, kKiB);
  const int64_t before = private_bytes();
  for (const Loops::Loop& loop : loops.all) {
    begin_step(loop.name);
    for (int number = 0; number < scaled(10'000); ++number) {
      if (number % 1000 == 999) {
        if (rank_in() == loops.slow_rank) signal_arrives_within(0.005);
        EXPECT_LE(private_bytes() - before, 2 * kMiB);
      }
      loops.step(loop, number);
    }
  }
}

// These programs rely on a root that does not wait, which MPI does not promise.
void receive_only_after(int calls, MPI_Comm comm) {
  Loops loops(comm, 8);
  for (const Loops::Loop& loop : loops.all) {
    if (loop.name == std::string_view("sparse reduce_scatter")) continue;
    begin_step(loop.name);
    if (rank_in() == loops.slow_rank) receive_signal(0);
    for (int number = 0; number < calls; ++number) loops.step(loop, number);
    if (rank_in() == 0) send_signal(loops.slow_rank);
  }
}

TEST(NoWaits, InTheFirstCallOnACommunicator) { receive_only_after(1, Communicator::duplicate()); }
TEST(NoWaits, InAHundredCalls) { receive_only_after(100, MPI_COMM_WORLD); }

TEST(GiveWay, ToARootThatMustGetFarAhead) {
  if (rank_in() == 1) receive_signal(0);
  for (int call = 0; call < (claims("lane_messages") ? 20'000 : 600); ++call) {
    int value = rank_in() == 0 ? call : -1;
    MPI_Bcast(&value, 1, MPI_INT, 0, MPI_COMM_WORLD);
    require(value == call, "call {} gave {}", call, value);
  }
  if (rank_in() == 0) send_signal(1);
}

// The last rank joins one communicator's calls only after the others have made many on another.
TEST(NoWaits, ForALateReaderOfAnotherCommunicator) {
  SM_LL_NEEDS_RANKS(3);
  const int last = size_of() - 1;
  const Communicator others = Communicator::split(rank_in() == last ? 1 : 0, 0);
  std::vector<Communicator> comms;
  while (comms.size() < 10) comms.push_back(Communicator::duplicate());
  if (rank_in() == last) receive_signal(0);
  for (const Communicator& comm : comms) run_checked({.kind = Collective::kBcast, .count = 900}, comm);
  for (int call = 0; call < 300; ++call) run_checked({.kind = Collective::kAllreduce, .count = 256}, others);
  if (rank_in() == 0) send_signal(last);
}

TEST(NoWaits, ForAnEarlierNonblockingCall) {
  MPI_Request barrier = MPI_REQUEST_NULL;
  if (rank_in() == 1) receive_signal(0);
  MPI_Ibarrier(MPI_COMM_WORLD, &barrier);
  run_checked({.kind = Collective::kBcast, .count = 4, .mode = Mode::kNonblocking}, MPI_COMM_WORLD);
  if (rank_in() == 0) send_signal(1);
  MPI_Wait(&barrier, MPI_STATUS_IGNORE);
}

}  // namespace
}  // namespace sm_ll::mpi_test
