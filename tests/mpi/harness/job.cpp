#include "tests/mpi/harness/job.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "tests/mpi/harness/process.hpp"

namespace sm_ll::mpi_test {
namespace {

struct Whereabouts {
  std::mutex mutex;
  std::string test = "start-up";
  std::string step;
  double since = now();
};

Whereabouts& whereabouts() {
  static auto* const instance = new Whereabouts;  // the watchdog outlives static destructors
  return *instance;
}

double seconds_in_step() {
  const std::scoped_lock lock(whereabouts().mutex);
  return now() - whereabouts().since;
}

}  // namespace

Options& options() {
  static Options instance;
  return instance;
}

int scaled(int work) { return std::max(1, static_cast<int>(work * options().scale)); }

int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

int size_of(MPI_Comm comm) {
  int size = 0;
  MPI_Comm_size(comm, &size);
  return size;
}

// Makes no MPI call, since MPI may be what is stuck. mpirun ends the other ranks.
void fail(const std::string& message) {
  Whereabouts& at = whereabouts();
  const std::scoped_lock lock(at.mutex);
  const char* rank = std::getenv("OMPI_COMM_WORLD_RANK");
  fmt::print(stderr, "FAILED on rank {} in {}{} with --seed={}: {}\n", rank != nullptr ? rank : "0", at.test,
             at.step.empty() ? "" : " (" + at.step + ")", options().seed, message);
  _exit(1);
}

void begin_test(const std::string& name) {
  begin_step("");
  const std::scoped_lock lock(whereabouts().mutex);
  whereabouts().test = name;
}

void begin_step(const std::string& description) {
  const std::scoped_lock lock(whereabouts().mutex);
  whereabouts().step = description;
  whereabouts().since = now();
}

void start_watchdog() {
  std::thread([limit = options().watchdog_seconds] {
    while (seconds_in_step() < limit) sleep_for(1);
    fail(fmt::format("the watchdog saw no progress for {} s", limit));
  }).detach();
}

std::vector<Ring> rings() {
  const int size = size_of();
  const auto ring = [&](int step) {
    return Ring{(rank_in() + step) % size, (rank_in() + size - step) % size};
  };
  if (size < 4) return {ring(1)};
  return {ring(1), ring(size / 2)};
}

void for_each_pair(const std::function<void(Pair)>& body) {
  const int rank = rank_in();
  const int half = size_of() / 2;
  const bool paired = rank < 2 * half;
  if (paired) body({rank ^ 1, rank % 2 == 0});
  MPI_Barrier(MPI_COMM_WORLD);
  if (paired && half > 1) body({(rank + half) % (2 * half), rank < half});
  MPI_Barrier(MPI_COMM_WORLD);
}

Communicator Communicator::duplicate(MPI_Comm parent) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_dup(parent, &comm);
  return Communicator(comm);
}

Communicator Communicator::with_handler(MPI_Comm_errhandler_function* on_error) {
  Communicator comm = duplicate();
  MPI_Errhandler handler = MPI_ERRHANDLER_NULL;
  MPI_Comm_create_errhandler(on_error, &handler);
  MPI_Comm_set_errhandler(comm, handler);
  MPI_Errhandler_free(&handler);
  return comm;
}

Communicator Communicator::split(int color, int key, MPI_Comm parent) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(parent, color, key, &comm);
  return Communicator(comm);
}

Communicator Communicator::node() {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &comm);
  return Communicator(comm);
}

Communicator Communicator::evens_and_odds(MPI_Comm parent) {
  const int parity = rank_in(parent) % 2;
  const Communicator group = split(parity, 0, parent);
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Intercomm_create(group, 0, parent, 1 - parity, kSignalTag + 1, &comm);
  return Communicator(comm);
}

BsendSpace::BsendSpace(size_t bytes) : space_(bytes) {
  MPI_Buffer_attach(space_.data(), static_cast<int>(bytes));
}

BsendSpace::~BsendSpace() {
  void* address = nullptr;
  int bytes = 0;
  MPI_Buffer_detach(&address, &bytes);
}

int byte_count(const MPI_Status& status) {
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  return count;
}

void wait_all(std::vector<MPI_Request>& requests) {
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  requests.clear();
}

bool is_complete(MPI_Request& request) {
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

bool has_arrived(int source, int tag, MPI_Comm comm) {
  int found = 0;
  MPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE);
  return found != 0;
}

void send_signal(int peer, MPI_Comm comm) { MPI_Send(nullptr, 0, MPI_BYTE, peer, kSignalTag, comm); }

void receive_signal(int peer, MPI_Comm comm) {
  MPI_Recv(nullptr, 0, MPI_BYTE, peer, kSignalTag, comm, MPI_STATUS_IGNORE);
}

bool signal_arrives_within(double seconds, MPI_Comm comm) {
  for (const double end = now() + seconds; now() < end; std::this_thread::yield()) {
    if (has_arrived(MPI_ANY_SOURCE, kSignalTag, comm)) return true;
  }
  return false;
}

void in_threads(int count, const std::function<void(int)>& body) {
  std::vector<std::thread> threads;
  threads.reserve(static_cast<size_t>(count));
  for (int index = 0; index < count; ++index) threads.emplace_back(body, index);
  for (std::thread& thread : threads) thread.join();
}

}  // namespace sm_ll::mpi_test
