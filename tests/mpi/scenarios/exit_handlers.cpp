// Communicates and finalizes from an exit handler and a static destructor. Both were registered before
// MPI_Init loaded any component, and so run after the components' own destructors.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <vector>

namespace {

void pass_round() {
  int rank = 0;
  int size = 0;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_rank(comm, &rank);
  MPI_Comm_size(comm, &size);
  const int from = (rank + size - 1) % size;
  for (const int count : {1, 1000, 200'000}) {
    std::vector<int> out(static_cast<size_t>(count));
    std::vector<int> in(out.size());
    std::iota(out.begin(), out.end(), rank);
    MPI_Sendrecv(out.data(), count, MPI_INT, (rank + 1) % size, 0, in.data(), count, MPI_INT, MPI_ANY_SOURCE,
                 0, comm, MPI_STATUS_IGNORE);
    std::iota(out.begin(), out.end(), from);
    if (in != out) std::printf("rank %d got wrong data\n", rank);
  }
  MPI_Comm_free(&comm);
}

struct Finalizer {
  ~Finalizer() {
    pass_round();
    MPI_Finalize();
  }
} finalizer;

}  // namespace

int main() {
  std::atexit(pass_round);
  MPI_Init(nullptr, nullptr);
  pass_round();
}
