// sm_ll-check: a site's own test of its fabric. Every pair of ranks exchanges checked messages, all ranks
// add to one window, and the counters must show that openib carried it.
#include <mpi.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace {

// Inline, small buffer, large buffer, and RDMA twice.
constexpr int kWords[] = {1, 100, 2000, 3000, 500'000};
constexpr int64_t kAdditions = 10;

int rank = 0;
int ranks = 0;

void require(bool holds, const std::string& fault) {
  if (holds) return;
  char host[MPI_MAX_PROCESSOR_NAME] = "";
  int length = 0;
  MPI_Get_processor_name(host, &length);
  std::fprintf(stderr, "sm_ll-check: FAILED on rank %d (%s): %s\n", rank, host, fault.c_str());
  MPI_Abort(MPI_COMM_WORLD, 1);
}

std::vector<uint64_t> pattern(int words, int from, int to) {
  std::vector<uint64_t> data(static_cast<size_t>(words));
  uint64_t state = (static_cast<uint64_t>(from) << 40) + (static_cast<uint64_t>(to) << 20) + data.size();
  for (uint64_t& word : data) word = state = state * 6364136223846793005 + 1;
  return data;
}

void exchange_with_every_rank() {
  for (int distance = 1; distance < ranks; ++distance) {
    const int to = (rank + distance) % ranks;
    const int from = (rank + ranks - distance) % ranks;
    for (const int words : kWords) {
      std::vector<uint64_t> in(static_cast<size_t>(words));
      MPI_Sendrecv(pattern(words, rank, to).data(), words, MPI_UINT64_T, to, 0, in.data(), words,
                   MPI_UINT64_T, from, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      require(in == pattern(words, from, rank),
              "wrong data in " + std::to_string(8 * words) + " bytes from rank " + std::to_string(from));
    }
  }
}

void add_to_one_window() {
  int64_t total = 0;
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(&total, sizeof total, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  MPI_Win_fence(0, window);
  const int64_t one = 1;
  for (int64_t round = 0; round < kAdditions; ++round) {
    MPI_Accumulate(&one, 1, MPI_INT64_T, 0, 0, 1, MPI_INT64_T, MPI_SUM, window);
  }
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
  require(rank != 0 || total == kAdditions * ranks, "the window's total is " + std::to_string(total));
}

// How much one of openib's counters has grown since this was made, over all ranks.
class Growth {
 public:
  Growth(MPI_T_pvar_session session, const char* name) : session_(session) {
    int index = 0;
    int count = 0;
    require(MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS &&
                MPI_T_pvar_handle_alloc(session, index, nullptr, &handle_, &count) == MPI_SUCCESS,
            "sm_ll's openib is not running. Source env.sh, and run with --mca btl sm_ll,openib on two nodes "
            "or more.");
  }

  unsigned long long total() const {
    unsigned long long value = 0;
    MPI_T_pvar_read(session_, handle_, &value);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    return value;
  }

 private:
  MPI_T_pvar_session session_;
  MPI_T_pvar_handle handle_ = MPI_T_PVAR_HANDLE_NULL;
};

}  // namespace

int main(int argc, char** /*argv*/) {
  if (argc > 1) {
    std::puts(
        "Usage: mpirun --map-by ppr:1:node --mca btl sm_ll,openib sm_ll-check\n"
        "Checks messages, RDMA and atomics between all ranks. It takes no options.");
    return 2;
  }
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int provided = 0;
  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
  MPI_T_pvar_session_create(&session);
  const Growth direct(session, "btl_openib_rdma_bytes");
  const Growth copied(session, "btl_openib_copied_rdma_bytes");
  const Growth cached(session, "btl_openib_cached_routes");

  exchange_with_every_rank();
  add_to_one_window();

  const unsigned long long direct_bytes = direct.total();
  const unsigned long long copied_bytes = copied.total();
  const unsigned long long cached_routes = cached.total();
  require(direct_bytes + copied_bytes != 0, "nothing went by RDMA. Place the ranks on two nodes or more.");
  if (rank == 0) {
    std::printf(
        "sm_ll-check: passed on %d ranks. RDMA moved %llu bytes directly and %llu through buffers; "
        "%llu routes came from the path cache.\n",
        ranks, direct_bytes, copied_bytes, cached_routes);
  }
  MPI_T_pvar_session_free(&session);
  MPI_T_finalize();
  MPI_Finalize();
}
