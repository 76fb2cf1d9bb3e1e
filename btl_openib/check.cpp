// sm_ll-check: a site's own test of its nodes and its fabric. Every pair of ranks exchanges checked messages,
// all ranks add to one window, and the counters must show that our components carried it.
#include <mpi.h>

#include <cstdint>
#include <cstdio>
#include <string>
#include <string_view>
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

// How much a counter has grown since this was made, over all ranks. One that is missing has not grown.
class Growth {
 public:
  Growth(MPI_T_pvar_session session, const char* name) : session_(session) {
    int index = 0;
    int count = 0;
    exists_ = MPI_T_pvar_get_index(name, MPI_T_PVAR_CLASS_COUNTER, &index) == MPI_SUCCESS &&
              MPI_T_pvar_handle_alloc(session, index, nullptr, &handle_, &count) == MPI_SUCCESS;
  }

  unsigned long long total() const {
    unsigned long long value = 0;
    if (exists_) MPI_T_pvar_read(session_, handle_, &value);
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_UNSIGNED_LONG_LONG, MPI_SUM, MPI_COMM_WORLD);
    return value;
  }

 private:
  MPI_T_pvar_session session_;
  MPI_T_pvar_handle handle_ = MPI_T_PVAR_HANDLE_NULL;
  bool exists_;
};

bool is_on_one_node() {
  MPI_Comm node = MPI_COMM_NULL;
  int local_ranks = 0;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_size(node, &local_ranks);
  MPI_Comm_free(&node);
  return local_ranks == ranks;
}

// For what all ranks find alike, so that the user reads it once.
int verdict(bool passed, const std::string& success, const std::string& fault) {
  if (rank == 0 && passed) std::printf("sm_ll-check: passed on %d ranks. %s\n", ranks, success.c_str());
  if (rank == 0 && !passed) std::fprintf(stderr, "sm_ll-check: FAILED: %s\n", fault.c_str());
  return passed ? 0 : 1;
}

int check(MPI_T_pvar_session session) {
  if (ranks < 2) return verdict(false, "", "it needs two ranks or more. Start it with mpirun.");
  const Growth lane(session, "btl_sm_ll_lane_messages");
  const Growth through_ob1(session, "btl_sm_ll_btl_messages");
  const Growth direct(session, "btl_openib_rdma_bytes");
  const Growth copied(session, "btl_openib_copied_rdma_bytes");
  const Growth cached(session, "btl_openib_cached_routes");

  exchange_with_every_rank();
  add_to_one_window();

  const std::string remedy = " carried nothing. Source env.sh, and run with --mca btl sm_ll,openib.";
  if (is_on_one_node()) {
    const unsigned long long lane_messages = lane.total();
    const unsigned long long messages = lane_messages + through_ob1.total();
    return verdict(messages != 0,
                   "On this one node, sm_ll carried " + std::to_string(messages) + " messages.",
                   "sm_ll" + remedy);
  }
  const unsigned long long direct_bytes = direct.total();
  const unsigned long long copied_bytes = copied.total();
  const unsigned long long cached_routes = cached.total();
  return verdict(direct_bytes + copied_bytes != 0,
                 "RDMA moved " + std::to_string(direct_bytes) + " bytes directly and " +
                     std::to_string(copied_bytes) + " through buffers; " + std::to_string(cached_routes) +
                     " routes came from the path cache.",
                 "sm_ll's openib" + remedy);
}

int explain(std::string_view option) {
  if (option == "--version") return std::puts("sm_ll-check " SM_LL_VERSION) < 0 ? 1 : 0;
  const bool asked = option == "--help" || option == "-h";
  if (!asked) std::fprintf(stderr, "sm_ll-check: unknown argument \"%s\"\n", std::string(option).c_str());
  std::fputs(
      "Usage: mpirun [--map-by ppr:1:node] --mca btl sm_ll,openib sm_ll-check\n"
      "Checks messages and windows between all ranks, on one node or on several.\n"
      "It exits with 0 only if the data was right and sm_ll carried it.\n"
      "  -h, --help  Print this help\n"
      "  --version   Print the version\n",
      asked ? stdout : stderr);
  return asked ? 0 : 2;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1) return explain(argv[1]);
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int provided = 0;
  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
  MPI_T_pvar_session_create(&session);
  const int status = check(session);
  MPI_T_pvar_session_free(&session);
  MPI_T_finalize();
  MPI_Finalize();
  return status;
}
