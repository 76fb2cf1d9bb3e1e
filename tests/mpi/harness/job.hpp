// What every test knows of its job: the flags, the ranks, and how to fail.
#pragma once

#include <fmt/core.h>
#include <mpi.h>

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace sm_ll::mpi_test {

struct Options {
  uint64_t seed = 1;
  double scale = 1;
  double soak_seconds = 2;
  double watchdog_seconds = 120;
  int thread_level = MPI_THREAD_SINGLE;
  bool verbose = false;
  std::string start_file;
  std::vector<std::string> nonzero_counters;
  std::vector<std::string> zero_counters;
};
Options& options();

// `work` times --scale, and at least 1.
int scaled(int work);

int rank_in(MPI_Comm comm = MPI_COMM_WORLD);
int size_of(MPI_Comm comm = MPI_COMM_WORLD);

// Prints the rank, the test, the seed and `message`, and ends the job. Any thread may call it.
[[noreturn]] void fail(const std::string& message);

template <typename... Args>
void require(bool holds, fmt::format_string<const Args&...> message, const Args&... args) {
  if (!holds) fail(fmt::format(message, args...));
}

// Both show in a failure's message, and both give the watchdog its full time again.
void begin_test(const std::string& name);
void begin_step(const std::string& description);
void start_watchdog();

// Each rank sends to `to` and receives from `from`: first its neighbours, then the ranks half the job away,
// so that both local and remote peers are met. A lone rank is its own neighbour.
struct Ring {
  int to;
  int from;
};
std::vector<Ring> rings();

// Splits the job into pairs in the same two ways. A rank that is left over waits.
struct Pair {
  int peer;
  bool leads;
};
void for_each_pair(const std::function<void(Pair)>& body);

class Communicator {
 public:
  static Communicator duplicate(MPI_Comm parent = MPI_COMM_WORLD);
  static Communicator with_handler(MPI_Comm_errhandler_function* on_error);
  static Communicator split(int color, int key, MPI_Comm parent = MPI_COMM_WORLD);
  static Communicator node();
  // Joins the even and the odd ranks of `parent`. Its rank r has rank r / 2 in its group.
  static Communicator evens_and_odds(MPI_Comm parent = MPI_COMM_WORLD);

  explicit Communicator(MPI_Comm owned) : comm_(owned) {}
  Communicator(Communicator&& other) noexcept : comm_(other.comm_) { other.comm_ = MPI_COMM_NULL; }
  Communicator& operator=(Communicator&& other) noexcept {
    std::swap(comm_, other.comm_);
    return *this;
  }
  ~Communicator() {
    if (comm_ != MPI_COMM_NULL) MPI_Comm_free(&comm_);
  }
  operator MPI_Comm() const { return comm_; }

 private:
  MPI_Comm comm_;
};

// The space for buffered sends, attached while this lives.
class BsendSpace {
 public:
  explicit BsendSpace(size_t bytes);
  BsendSpace(const BsendSpace&) = delete;
  BsendSpace& operator=(const BsendSpace&) = delete;
  ~BsendSpace();

 private:
  std::vector<char> space_;
};

int byte_count(const MPI_Status& status);
void wait_all(std::vector<MPI_Request>& requests);
bool is_complete(MPI_Request& request);
bool has_arrived(int source, int tag, MPI_Comm comm = MPI_COMM_WORLD);

// Empty messages, to order the steps of two ranks.
inline constexpr int kSignalTag = 32000;
void send_signal(int peer, MPI_Comm comm = MPI_COMM_WORLD);
void receive_signal(int peer, MPI_Comm comm = MPI_COMM_WORLD);

// Stays inside MPI, polling for a signal, and tells whether one came in that time. It is left unreceived.
bool signal_arrives_within(double seconds, MPI_Comm comm = MPI_COMM_WORLD);

// Runs `body(0)` to `body(count - 1)` at the same time.
void in_threads(int count, const std::function<void(int)>& body);

}  // namespace sm_ll::mpi_test
