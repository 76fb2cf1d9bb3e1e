// What only happens between nodes. Part of mpi_tests; needs ranks 0 and 1 on one guest, 2 and 3 on the other.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "tests/cluster/flags.hpp"
#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {
namespace {

constexpr int kLarge = 600'000;
constexpr int kMaxEager = 16 * kKiB;

int remote_peer() { return (rank_in() + size_of() / 2) % size_of(); }
bool leads() { return rank_in() < size_of() / 2; }

void exchange_typical_sizes(int peer, uint64_t key) {
  Transfers transfers;
  for (const int size : kTypicalSizes) {
    transfers.send(size, key_of(key, size, rank_in()), peer, 7);
    transfers.receive(size, key_of(key, size, peer), peer, 7);
  }
  transfers.finish();
}

TEST(Fabric, BothSendBeforeTheyReceive) {
  for (int index = 0; index < 3; ++index) send_checked(kMaxEager, key_of(index), remote_peer());
  for (int index = 0; index < 3; ++index) receive_checked(kMaxEager, key_of(index), remote_peer());
}

// Strided messages need a buffer at once and get refused; the others must not overtake them.
TEST(Fabric, FloodsBothWaysKeepTheirOrder) {
  constexpr int kInts = 100;
  constexpr size_t kMessages = 700;
  MPI_Datatype strided = MPI_DATATYPE_NULL;
  MPI_Type_vector(kInts, 1, 2, MPI_INT, &strided);
  MPI_Type_commit(&strided);
  std::vector<std::vector<int>> out;
  std::vector<MPI_Request> requests(kMessages);
  for (size_t index = 0; index < kMessages; ++index) {
    const int* data = out.emplace_back(2 * kInts, static_cast<int>(index)).data();
    const bool gaps = index % 3 == 1;
    MPI_Isend(data, gaps ? 1 : kInts, gaps ? strided : MPI_INT, remote_peer(), 0, MPI_COMM_WORLD,
              &requests[index]);
  }
  for (size_t index = 0; index < kMessages; ++index) {
    std::vector<int> in(kInts, -1);
    MPI_Recv(in.data(), kInts, MPI_INT, remote_peer(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    require(in == std::vector(kInts, static_cast<int>(index)), "message {} came in place of {}", in[0],
            index);
  }
  wait_all(requests);
  MPI_Type_free(&strided);
}

class Pages {
 public:
  static constexpr size_t kBytes = 256 * kKiB;

  Pages() { map(); }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { munmap(start_, kBytes); }

  void map() {
    start_ = mmap(start_, kBytes, PROT_READ | PROT_WRITE,
                  MAP_PRIVATE | MAP_ANONYMOUS | (start_ != nullptr ? MAP_FIXED : 0), -1, 0);
  }
  void* start() const { return start_; }
  std::span<std::byte> bytes() const { return {static_cast<std::byte*>(start_), kBytes}; }

  // From the first guest to the second.
  void pass(uint64_t key) const {
    if (leads()) {
      fill(bytes(), key);
      MPI_Send(start_, kBytes, MPI_BYTE, remote_peer(), 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(start_, kBytes, MPI_BYTE, remote_peer(), 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      require_filled(bytes(), key);
    }
  }

 private:
  void* start_ = nullptr;
};

TEST(Fabric, RemappedBufferCarriesItsNewBytes) {
  Pages pages;
  pages.pass(1);
  begin_step("munmap and mmap");
  munmap(pages.start(), Pages::kBytes);
  pages.map();
  pages.pass(2);
  begin_step("mmap over it");
  pages.map();
  pages.pass(3);
  begin_step("madvise");
  madvise(pages.start(), Pages::kBytes / 2, MADV_DONTNEED);
  pages.pass(4);
}

TEST(Fabric, ForkDuringTransfers) {
  Pages pages;
  pages.pass(1);
  Transfers transfers;
  transfers.receive(kLarge, 2, remote_peer());
  transfers.send(kLarge, 2, remote_peer());
  const pid_t child = fork();
  if (child == 0) {
    std::memset(pages.start(), 0, Pages::kBytes);
    stay_outside_until("forked");  // The parent writes to its registered pages while we share them.
    _exit(0);
  }
  transfers.finish();
  pages.pass(3);
  EXPECT_EQ(std::system("exit 0"), 0);  // NOLINT(bugprone-command-processor): that is the subject
  pages.pass(4);
  MPI_Barrier(MPI_COMM_WORLD);
  raise_flag("forked");
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Pinning, OnlyTheBuffersOfLargeMessages) {
  const Pages pages;
  pages.pass(1);  // The first registration after a munmap drops what that made stale.
  const Pages fresh;
  const uint64_t registered = counter("btl_openib_registered_bytes");
  const uint64_t fetched = counter("btl_openib_rdma_bytes");
  if (leads()) send_checked(kMaxEager, 1, remote_peer());
  if (!leads()) receive_checked(kMaxEager, 1, remote_peer());
  EXPECT_EQ(counter("btl_openib_registered_bytes"), registered);
  fresh.pass(2);
  fresh.pass(3);
  EXPECT_EQ(counter("btl_openib_registered_bytes"), registered + Pages::kBytes);
  EXPECT_EQ(counter("btl_openib_rdma_bytes") - fetched, leads() ? 0 : 2 * Pages::kBytes);
}

TEST(Pinning, MessageLongerThanThePortAllows) {
  constexpr int kBytes = 9 * kMiB;  // Soft-RoCE's limit is 8 MiB.
  if (rank_in() == 0) send_checked(kBytes, 1, remote_peer());
  if (remote_peer() == 0) receive_checked(kBytes, 1, 0);
}

// Rank 2 leaves MPI, and rank 0 sends it more than its receive queue and rank 0's pool hold.
TEST(Paused, ReceiverStallsNeitherOtherPairsNorItsWindow) {
  constexpr int kMessages = 1400;
  int64_t* word = nullptr;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_allocate(sizeof *word, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &word, &window);
  *word = 40;
  MPI_Barrier(MPI_COMM_WORLD);
  const auto size = [](int index) { return index % 32 == 0 ? 5000 : index % 8 * 30; };
  Transfers transfers;
  if (rank_in() == 2) {
    transfers.send(8, 1, 0, 1, MPI_Issend);
    send_signal(0);
    stay_outside_until("resume");
    for (int index = 0; index < kMessages; ++index) receive_checked(size(index), key_of(index), 0);
  } else if (rank_in() == 0) {
    receive_signal(2);
    for (int index = 0; index < kMessages; ++index) transfers.send(size(index), key_of(index), 2);
    signal_arrives_within(1);
    EXPECT_FALSE(is_complete(transfers.requests().back()));
    receive_checked(8, 1, 2, 1);  // Its acknowledgement is due while nothing can go to rank 2.
    exchange_typical_sizes(3, 1);
    const int64_t two = 2;
    int64_t before = 0;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 2, 0, window);
    MPI_Fetch_and_op(&two, &before, MPI_INT64_T, 2, 0, MPI_SUM, window);
    MPI_Win_unlock(2, window);
    EXPECT_EQ(before, 40);
    raise_flag("resume");
  } else if (rank_in() == 3) {
    exchange_typical_sizes(0, 1);
  }
  transfers.finish();
  EXPECT_EQ(*word, rank_in() == 2 ? 42 : 40);
  MPI_Win_free(&window);
}

// Far more than there are large receive buffers.
TEST(Paused, ReceiverTakesHundredsOfSmallMessages) {
  constexpr int kMessages = 700;
  if (rank_in() == 0) {
    for (int index = 0; index < kMessages; ++index) send_checked(index, key_of(index), 2);
    raise_flag("taken");
  }
  stay_outside_until("taken");
  for (int index = 0; rank_in() == 2 && index < kMessages; ++index) receive_checked(index, key_of(index), 0);
}

// osc/rdma's own accesses to a dynamic window's lock look just like these, and openib alters what they fetch.
TEST(DynamicWindows, LeaveTheUsersAtomicsAlone) {
  MPI_Win dynamic = MPI_WIN_NULL;
  MPI_Win window = MPI_WIN_NULL;
  alignas(8) std::array<int64_t, 3> words{};
  MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &dynamic);
  MPI_Info info = MPI_INFO_NULL;
  MPI_Info_create(&info);
  MPI_Info_set(info, "acc_single_intrinsic", "true");  // so that the device does the atomics
  MPI_Win_create(words.data(), sizeof words, sizeof words[0], info, MPI_COMM_WORLD, &window);
  MPI_Info_free(&info);
  const int64_t zero = 0;
  const int64_t top_bit = INT64_MIN;
  const int64_t one = 1;
  int64_t fetched = 0;
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, remote_peer(), 0, window);
  MPI_Compare_and_swap(&top_bit, &zero, &fetched, MPI_INT64_T, remote_peer(), 0, window);
  MPI_Win_flush(remote_peer(), window);
  MPI_Get(&fetched, 1, MPI_INT64_T, remote_peer(), 2, 1, MPI_INT64_T, window);
  MPI_Win_flush(remote_peer(), window);
  MPI_Fetch_and_op(&one, &fetched, MPI_INT64_T, remote_peer(), 0, MPI_SUM, window);
  MPI_Win_unlock(remote_peer(), window);
  EXPECT_EQ(fetched, top_bit);
  MPI_Win_free(&window);
  MPI_Win_free(&dynamic);
}

// Returns how many bytes this rank's put moved through the device.
uint64_t put_to_next_rank(MPI_Comm comm) {
  const uint64_t before = counter("btl_openib_copied_rdma_bytes");
  std::vector<int> memory(100'000);
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(memory.data(), sizeof(int) * 100'000, 1, MPI_INFO_NULL, comm, &window);
  MPI_Win_fence(0, window);
  const int value = 7;
  MPI_Put(&value, 1, MPI_INT, (rank_in(comm) + 1) % size_of(comm), 0, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  EXPECT_EQ(memory[0], value);
  MPI_Win_free(&window);
  return counter("btl_openib_copied_rdma_bytes") - before;
}

TEST(WindowReach, WithinANodeLeavesTheDeviceAlone) { EXPECT_EQ(put_to_next_rank(Communicator::node()), 0U); }

TEST(WindowReach, OneRemoteRankIsEnoughToNeedIt) {
  EXPECT_GT(put_to_next_rank(Communicator::split(rank_in() % 2, 0)), 0U);
}

// The host pulls the cable once it sees "busy".
TEST(Faults, TrafficUntilToldToStop) {
  for (int round = 0, stop = 0; stop == 0; ++round) {
    exchange_typical_sizes(remote_peer(), key_of(round));
    stop = exists(flag("stop")) ? 1 : 0;
    MPI_Bcast(&stop, 1, MPI_INT, 0, MPI_COMM_WORLD);
    if (round == 0 && rank_in() == 0) raise_flag("busy");
  }
}

// Its peer has nothing in flight, and only waits.
TEST(Faults, LastRankIsKilled) {
  exchange_typical_sizes(remote_peer(), 1);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank_in() == size_of() - 1) {
    sleep_for(0.5);
    std::raise(SIGKILL);
  }
  receive_signal(size_of() - 1);
}

}  // namespace
}  // namespace sm_ll::mpi_test
