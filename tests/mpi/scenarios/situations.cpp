// Usage: situations NAME FILE
// Jobs that hang, that only seem to until FILE exists, or whose traffic is known. See diagnosing.py.
#include <mpi.h>
#include <unistd.h>

#include <array>
#include <map>
#include <string>
#include <thread>
#include <vector>

namespace {

int rank = 0;
const char* release_file = nullptr;
int word = 0;

bool is_released() { return access(release_file, F_OK) == 0; }

void stay_outside() {
  while (!is_released()) usleep(20'000);
}

void send(int to, int tag = 7) { MPI_Send(&rank, 1, MPI_INT, to, tag, MPI_COMM_WORLD); }
void receive(int from) { MPI_Recv(&word, 1, MPI_INT, from, 7, MPI_COMM_WORLD, MPI_STATUS_IGNORE); }

MPI_Request post(int from, int& into) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Irecv(&into, 1, MPI_INT, from, 7, MPI_COMM_WORLD, &request);
  return request;  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
}

// Three ranks in a cycle, one that computes, one that polls, and one that waits for the cycle.
void ring() {
  MPI_Comm backwards = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &backwards);
  MPI_Comm_set_name(backwards, "back\033wards");
  if (rank == 0) receive(1);
  if (rank == 1) {
    for (const int to : {0, 0, 4}) send(to, 5);
    MPI_Request request = post(2, word);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
  }
  if (rank == 2) MPI_Ssend(&rank, 1, MPI_INT, 5, 9, backwards);
  if (rank == 3) stay_outside();
  if (rank == 4) {
    MPI_Request request = post(3, word);
    for (int is_done = 0; is_done == 0; usleep(1000)) MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
  }
  if (rank == 5) MPI_Probe(0, MPI_ANY_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void others_finalize() {
  if (rank == 0) receive(MPI_ANY_SOURCE);
}

void missed_barrier() { rank == 0 ? void(MPI_Barrier(MPI_COMM_WORLD)) : receive(0); }

// In the rest, ranks 0 and 1 wait for each other, and something else ends that.
void answer_rank_1() {
  if (rank == 0) send(1);
  if (rank == 1) receive(0);
}

void late_sender() {
  if (rank == 0) receive(MPI_ANY_SOURCE);
  if (rank == 2) {
    stay_outside();
    send(0);
  }
  answer_rank_1();
}

void either_request() {
  if (rank != 0) {
    late_sender();
    if (rank == 1) send(0);
    return;
  }
  int other = 0;
  std::array requests{post(1, word), post(2, other)};
  int index = 0;
  MPI_Waitany(2, requests.data(), &index, MPI_STATUS_IGNORE);
  answer_rank_1();
  MPI_Waitall(2, requests.data(), MPI_STATUSES_IGNORE);
}

void threads() {
  const std::jthread sender([] {
    stay_outside();
    send(1 - rank);
  });
  receive(1 - rank);
}

void nonblocking_collective() {
  if (rank == 2) stay_outside();
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  if (rank == 1) receive(0);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (rank == 0) send(1);
}

// The root's wait begins as one for rank 1.
void slow_gather() {
  std::array<int, 3> all{};
  const auto gather = [&] { MPI_Gather(&rank, 1, MPI_INT, all.data(), 1, MPI_INT, 0, MPI_COMM_WORLD); };
  gather();
  if (rank == 1) usleep(200'000);
  if (rank == 2) stay_outside();
  gather();
  answer_rank_1();
}

void finalize_callback() {
  if (rank == 0) return receive(1);
  const auto last_word = [](MPI_Comm, int, void*, void*) {
    for (; !is_released(); usleep(1000)) MPI_Iprobe(0, 0, MPI_COMM_WORLD, &word, MPI_STATUS_IGNORE);
    send(0);
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, last_word, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, nullptr);
}

// Rank 1 waits for rank 0's last message, and the limit on unexpected data has to give way to those before.
void held_back() {
  constexpr int kMessages = 200;
  std::vector<char> data(4000);
  if (rank == 1) receive(0);
  for (int count = 0; count < kMessages; ++count) {
    if (rank == 0) MPI_Send(data.data(), 4000, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
    if (rank == 1) MPI_Recv(data.data(), 4000, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  if (rank == 0) send(1);
}

// Rank 0 sends each other rank 10 messages of 1000 bytes, 5 persistent ones of 100,000, and 1 of 2 MiB.
void known_traffic() {
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  std::vector<char> data(2 << 20);
  for (int peer = 1; peer < size; ++peer) {
    if (rank != 0 && rank != peer) continue;
    const auto transfer = [&](int bytes) {
      if (rank == 0) return MPI_Send(data.data(), bytes, MPI_CHAR, peer, 0, MPI_COMM_WORLD);
      return MPI_Recv(data.data(), bytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    };
    for (int count = 0; count < 10; ++count) transfer(1000);
    transfer(2 << 20);
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) MPI_Send_init(data.data(), 100'000, MPI_CHAR, peer, 0, MPI_COMM_WORLD, &request);
    if (rank != 0) MPI_Recv_init(data.data(), 100'000, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
    for (int count = 0; count < 5; ++count) {
      MPI_Start(&request);
      MPI_Wait(&request, MPI_STATUS_IGNORE);  // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    }
    MPI_Request_free(&request);
  }
}

void straggler() {
  if (rank != 2) return receive(2);
  stay_outside();
  for (const int to : {0, 1}) send(to);
}

void allreduces() {
  for (int count = 0; count < 600; ++count) MPI_Allreduce(&rank, &word, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

// Each of two ranks puts 2000 times into a window in shared memory, and 30 times into the other's own memory.
void windows() {
  std::array<MPI_Win, 2> both{};
  int* shared = nullptr;
  MPI_Win_allocate_shared(sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &shared, both.data());
  MPI_Win_create(&word, sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &both[1]);
  for (int puts = 2000; MPI_Win& window : both) {
    MPI_Win_fence(0, window);
    for (; puts > 0; --puts) MPI_Put(&rank, 1, MPI_INT, 1 - rank, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    puts = 30;
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> situations{{"ring", ring},
                                                     {"others_finalize", others_finalize},
                                                     {"missed_barrier", missed_barrier},
                                                     {"late_sender", late_sender},
                                                     {"either_request", either_request},
                                                     {"threads", threads},
                                                     {"nonblocking_collective", nonblocking_collective},
                                                     {"slow_gather", slow_gather},
                                                     {"finalize_callback", finalize_callback},
                                                     {"held_back", held_back},
                                                     {"known_traffic", known_traffic},
                                                     {"straggler", straggler},
                                                     {"allreduces", allreduces},
                                                     {"windows", windows}};
  const auto situation = argc == 3 ? situations.find(argv[1]) : situations.end();
  if (situation == situations.end()) return 2;
  release_file = argv[2];
  int provided = 0;
  MPI_Init_thread(&argc, &argv, situation->second == threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE,
                  &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  situation->second();
  return MPI_Finalize();
}
