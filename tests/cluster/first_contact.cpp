// Six ranks talk in a ring. Then two more pairs first meet while one of the two is outside MPI: the receiver,
// or the sender. Not part of mpi_tests, whose barriers would connect them. Usage: first_contact SHARED_FOLDER
#include <mpi.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <vector>

namespace {

constexpr int kInts = 1000;

void receive_from(int peer) {
  std::vector<int> in(kInts, -1);
  MPI_Recv(in.data(), kInts, MPI_INT, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  if (in != std::vector(kInts, peer)) MPI_Abort(MPI_COMM_WORLD, 1);
}

void stay_outside_until(const std::filesystem::path& flag) {
  while (!exists(flag)) usleep(20'000);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::vector<int> out(kInts, rank);
  std::vector<MPI_Request> requests;
  const auto start_send = [&](int peer) {
    MPI_Isend(out.data(), kInts, MPI_INT, peer, 0, MPI_COMM_WORLD, &requests.emplace_back());
  };
  const auto finish_sends = [&] {
    MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  };

  for (const int step : {1, 5}) start_send((rank + step) % 6);  // Both ends call at once.
  for (const int step : {1, 5}) receive_from((rank + step) % 6);
  finish_sends();

  if (rank == 0) {
    start_send(3);
    finish_sends();
    std::ofstream{folder / "sent"};
  } else if (rank == 3) {
    stay_outside_until(folder / "sent");
    receive_from(0);
  } else if (rank == 1) {
    start_send(4);
    stay_outside_until(folder / "received");
    finish_sends();
  } else if (rank == 4) {
    receive_from(1);
    std::ofstream{folder / "received"};
  }
  MPI_Finalize();
}
