#include "bench/mpi/hop.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <string>
#include <system_error>

namespace sm_ll::bench {
namespace {

// A line's home slice in the cache depends on its address, so take the median of several.
constexpr std::size_t kLanes = 9;
constexpr int kWarmTrips = 2;
constexpr int kTrips = 24;

template <typename T>
T swap_with_peer(const T& mine, MPI_Comm comm) {
  T theirs{};
  const int peer = 1 - rank_in(comm);
  MPI_Sendrecv(&mine, sizeof mine, MPI_BYTE, peer, 0, &theirs, sizeof theirs, MPI_BYTE, peer, 0, comm,
               MPI_STATUS_IGNORE);
  return theirs;
}

bool on_one_host(MPI_Comm comm) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  return swap_with_peer(host, comm) == host;
}

}  // namespace

struct HopMeter::Lines {
  struct alignas(256) Line {
    std::atomic<std::uint64_t> turn;  // Relaxed throughout: it publishes nothing but itself.
  };
  std::array<std::array<Line, 2>, kLanes> lanes;
};

HopMeter::HopMeter(MPI_Comm comm) : comm_(comm), rank_(rank_in(comm)) {
  sched_getaffinity(0, sizeof allowed_, &allowed_);
  if (size_of(comm) == 2 && on_one_host(comm) && take_own_core()) share_lines();
}

HopMeter::~HopMeter() {
  if (lines_ != nullptr) munmap(lines_, sizeof(Lines));
  sched_setaffinity(0, sizeof allowed_, &allowed_);
}

bool HopMeter::take_own_core() {
  const cpu_set_t theirs = swap_with_peer(allowed_, comm_);
  if (!CPU_EQUAL(&theirs, &allowed_)) return true;
  if (CPU_COUNT(&allowed_) < 2) return false;
  cpu_set_t own{};
  const int wanted = rank_ == 0 ? 0 : CPU_COUNT(&allowed_) - 1;  // as the first and last rank of a full node
  int seen = 0;
  for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed_) && seen++ == wanted) CPU_SET(cpu, &own);
  }
  sched_setaffinity(0, sizeof own, &own);
  return true;
}

// The file has no name, so a killed job leaves nothing behind.
void HopMeter::share_lines() {
  int file = rank_ == 0 ? memfd_create("sm_ll-hop", MFD_CLOEXEC) : -1;
  if (rank_ == 0 && ftruncate(file, sizeof(Lines)) != 0) {
    throw std::system_error(errno, std::generic_category(), "sizing the hop meter's memory");
  }
  const auto [process, descriptor] = swap_with_peer(std::array{getpid(), file}, comm_);
  if (rank_ == 1) {
    file = open(("/proc/" + std::to_string(process) + "/fd/" + std::to_string(descriptor)).c_str(), O_RDWR);
  }
  void* memory = mmap(nullptr, sizeof(Lines), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, file, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mapping the hop meter");
  lines_ = static_cast<Lines*>(memory);
  MPI_Barrier(comm_);
  close(file);
}

double HopMeter::measure() {
  if (lines_ == nullptr) return 0;
  // Nobody may spin below while the peer still needs this rank's MPI to make progress.
  MPI_Barrier(comm_);
  std::array<double, kLanes> hops{};
  for (std::size_t lane = 0; lane < kLanes; ++lane) {
    auto& mine = lines_->lanes[lane][rank_ == 0 ? 0 : 1].turn;
    auto& theirs = lines_->lanes[lane][rank_ == 0 ? 1 : 0].turn;
    double start = 0;
    for (int trip = -kWarmTrips; trip < kTrips; ++trip) {
      if (trip == 0) start = now();
      ++turn_;
      if (rank_ == 0) mine.store(turn_, std::memory_order_relaxed);
      while (theirs.load(std::memory_order_relaxed) != turn_) {
      }
      if (rank_ == 1) mine.store(turn_, std::memory_order_relaxed);
    }
    hops[lane] = (now() - start) * 1e9 / (2 * kTrips);
  }
  std::ranges::sort(hops);
  return reduce_all(hops[kLanes / 2], MPI_MAX, comm_);
}

}  // namespace sm_ll::bench
