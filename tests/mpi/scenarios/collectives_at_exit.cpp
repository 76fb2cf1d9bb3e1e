// Uses collectives from an exit handler and from a static destructor, which then ends MPI.
#include <mpi.h>

#include <cstdlib>
#include <vector>

namespace {

void require_sum() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  for (const int count : {1, 100'000}) {
    std::vector<unsigned> ones(static_cast<size_t>(count), 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, ones.data(), count, MPI_UNSIGNED, MPI_PROD, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Allreduce(MPI_IN_PLACE, ones.data(), count, MPI_UNSIGNED, MPI_SUM, MPI_COMM_WORLD);
    if (ones.back() != static_cast<unsigned>(size)) MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

// Made before MPI_Init loads our components, so destroyed after all that is static in them.
struct Last {
  ~Last() {
    require_sum();
    MPI_Finalize();
  }
} last;

}  // namespace

int main() {
  MPI_Init(nullptr, nullptr);
  std::atexit(require_sum);
  require_sum();
}
