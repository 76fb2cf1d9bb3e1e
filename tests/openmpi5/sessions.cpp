// Usage: sessions SCENARIO. Its own program, since each scenario starts and ends MPI in another way.
#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

namespace {

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "FAILED: %s\n", what);
  std::_Exit(EXIT_FAILURE);
}

struct Place {
  explicit Place(MPI_Comm comm) {
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
  }
  int rank = 0;
  int size = 0;
};

class Session {
 public:
  explicit Session(const char* thread_level = "MPI_THREAD_SINGLE") {
    MPI_Info info = MPI_INFO_NULL;
    MPI_Info_create(&info);
    MPI_Info_set(info, "thread_level", thread_level);
    MPI_Session_init(info, MPI_ERRORS_ARE_FATAL, &session_);
    MPI_Info_free(&info);
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    for (MPI_Comm& comm : comms_) MPI_Comm_free(&comm);
    MPI_Session_finalize(&session_);
  }

  MPI_Comm communicator(const char* set) {
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Group_from_session_pset(session_, set, &group);
    MPI_Comm_create_from_group(group, set, MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comms_.emplace_back());
    MPI_Group_free(&group);
    return comms_.back();
  }

  MPI_Comm duplicate(MPI_Comm parent) {
    MPI_Comm_dup(parent, &comms_.emplace_back());
    return comms_.back();
  }

 private:
  MPI_Session session_ = MPI_SESSION_NULL;
  std::vector<MPI_Comm> comms_;
};

void exchange(MPI_Comm comm) {
  const auto [rank, size] = Place(comm);
  const int from = (rank + size - 1) % size;
  for (const int count : {1, 500, 5000, 300'000}) {
    std::vector<int> out(static_cast<size_t>(count));
    std::vector<int> in(out.size());
    std::iota(out.begin(), out.end(), rank);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(in.data(), count, MPI_INT, MPI_ANY_SOURCE, 0, comm, &request);
    MPI_Send(out.data(), count, MPI_INT, (rank + 1) % size, 0, comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    std::iota(out.begin(), out.end(), from);
    require(in == out, "a message's data");
    MPI_Allreduce(MPI_IN_PLACE, in.data(), count, MPI_INT, MPI_MAX, comm);
    std::iota(out.begin(), out.end(), size - 1);
    require(in == out, "a reduction's result");
  }
}

// Each rank first makes another number of communicators, so that their indices for the shared one differ.
void use(Session& session) {
  MPI_Comm first = session.communicator("mpi://WORLD");
  for (int count = Place(first).rank; count > 0; --count)
    session.duplicate(session.communicator("mpi://SELF"));
  MPI_Comm second = session.communicator("mpi://WORLD");
  for (MPI_Comm comm : {first, second, session.duplicate(second)}) exchange(comm);
}

void use_in_threads(Session& session) {
  MPI_Comm all = session.communicator("mpi://WORLD");
  std::vector<std::jthread> threads;
  for (MPI_Comm comm : {all, session.duplicate(all), session.duplicate(all)}) {
    threads.emplace_back([comm] {
      for (int round = 0; round < 10; ++round) exchange(comm);
    });
  }
}

void again() {
  for (int round = 0; round < 3; ++round) {
    Session session;
    use(session);
  }
}

void around_world() {
  Session session;
  use(session);
  MPI_Init(nullptr, nullptr);
  exchange(MPI_COMM_WORLD);
  MPI_Finalize();
  use(session);
}

void threads() {
  Session session("MPI_THREAD_MULTIPLE");
  use_in_threads(session);
}

void late_threads() {
  MPI_Init(nullptr, nullptr);
  exchange(MPI_COMM_WORLD);
  threads();
  MPI_Finalize();
}

// Rank 0 ends its session as soon as its sends are complete, while the others have yet to receive them.
void early_end() {
  constexpr int kMessages = 5000;
  Session session;
  MPI_Comm comm = session.communicator("mpi://WORLD");
  const auto [rank, size] = Place(comm);
  MPI_Barrier(comm);
  if (rank != 0) std::this_thread::sleep_for(std::chrono::milliseconds(200));
  for (int index = 0; index < kMessages; ++index) {
    for (int to = 1; rank == 0 && to < size; ++to) MPI_Send(&index, 1, MPI_INT, to, 0, comm);
    int got = index;
    if (rank != 0) MPI_Recv(&got, 1, MPI_INT, 0, 0, comm, MPI_STATUS_IGNORE);
    require(got == index, "the order of messages");
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{{"again", again},
                                                    {"around_world", around_world},
                                                    {"threads", threads},
                                                    {"late_threads", late_threads},
                                                    {"early_end", early_end}};
  require(argc == 2 && scenarios.contains(argv[1]), "name one scenario");
  scenarios.at(argv[1])();
}
#endif
