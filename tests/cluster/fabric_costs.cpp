// Prints what a job of two ranks on Soft-RoCE costs, whatever its transport: start-up, pinned memory,
// packets.
#include <mpi.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

namespace {

constexpr int kRoundTrips = 100;

long packets() {
  usleep(50'000);  // Acknowledgements arrive, and the kernel's copy of the counters expires.
  long total = 0;
  for (const char* name : {"sent_pkts", "rcvd_pkts"}) {
    long count = 0;
    std::ifstream(std::string("/sys/class/infiniband/rxe0/ports/1/hw_counters/") + name) >> count;
    total += count;
  }
  return total;
}

long pinned_kibibytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmPin:") continue;
  long value = -1;
  status >> value;
  return value;
}

void round_trips(int rank, std::vector<char>& buffer, int bytes, int count) {
  for (int turn = 0; turn < 2 * count; ++turn) {
    if (turn % 2 == rank) {
      MPI_Send(buffer.data(), bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
    } else {
      MPI_Recv(buffer.data(), bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
  }
}

}  // namespace

int main() {
  const auto start = std::chrono::steady_clock::now();
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  std::vector<char> buffer(1 << 18);
  round_trips(rank, buffer, 8, 1);
  const std::chrono::duration<double> start_up = std::chrono::steady_clock::now() - start;
  if (rank == 0) std::printf("start-up to the first reply, s: %.2f\n", start_up.count());

  for (const int bytes : {8, 1024, 4096, 8192, 16384, 20480, 65536, 262144}) {
    const int count = bytes > 16384 ? kRoundTrips / 10 : kRoundTrips;
    round_trips(rank, buffer, bytes, 2);
    const long before = packets();
    round_trips(rank, buffer, bytes, count);
    const double each = static_cast<double>(packets() - before) / (2 * count);
    if (rank == 0) std::printf("packets per message of %d B: %.1f\n", bytes, each);
  }
  if (rank == 0) std::printf("pinned memory per rank, KiB: %ld\n", pinned_kibibytes());
  MPI_Finalize();
}
