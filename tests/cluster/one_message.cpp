// Rank 0 sends rank 1 a checked message of many packets; with an argument, rank 1 sends one back at the same
// time. The ranks nap while they wait, so that several such jobs can share the guests.
#include <mpi.h>
#include <unistd.h>

#include <cstdio>
#include <numeric>
#include <vector>

int main(int argc, char** /*argv*/) {
  constexpr int kInts = 50'000;
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const bool sends = rank == 0 || argc > 1;
  const bool receives = rank == 1 || argc > 1;
  std::vector<int> out(kInts);
  std::vector<int> in(kInts);
  std::iota(out.begin(), out.end(), 7);
  MPI_Request requests[] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  if (sends) MPI_Isend(out.data(), kInts, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
  if (receives) MPI_Irecv(in.data(), kInts, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
  for (int done = 0; done == 0; usleep(20'000)) MPI_Testall(2, requests, &done, MPI_STATUSES_IGNORE);
  if (receives) std::printf("rank %d has received %s data\n", rank, in == out ? "the right" : "WRONG");
  MPI_Finalize();
  return receives && in != out ? 1 : 0;
}
