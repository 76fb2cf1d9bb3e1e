// Usage: dead_peer SCENARIO, on two ranks with fault tolerance. Rank 1 dies, and rank 0 must get an error.
#include <mpi.h>

#if OMPI_MAJOR_VERSION >= 5
#include <mpi-ext.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace {

constexpr int kLarge = 8 << 20;

int rank = 0;
long fatal_call = -1;

void require(bool holds, const char* what) {
  if (holds) return;
  std::fprintf(stderr, "FAILED: %s\n", what);
  std::_Exit(EXIT_FAILURE);
}

void require_death(int error) {
  int error_class = MPI_SUCCESS;
  MPI_Error_class(error, &error_class);
  require(error_class == MPIX_ERR_PROC_FAILED, "the call did not report the death");
}

ssize_t copy_or_die(long call, pid_t pid, const iovec* local, size_t locals, const iovec* remote,
                    size_t remotes) {
  if (call == fatal_call && local->iov_len >= kLarge / 4) raise(SIGKILL);
  return syscall(call, pid, local, locals, remote, remotes, 0UL);
}

// Only rank 1's copy ends the loop. A sender copies only once it has accepted the receiver's offer.
void transfer_until_death(int sender) {
  if (rank == 1) fatal_call = sender == 1 ? SYS_process_vm_writev : SYS_process_vm_readv;
  std::vector<char> data(kLarge);
  int error = MPI_SUCCESS;
  while (error == MPI_SUCCESS) {
    error = rank == sender
                ? MPI_Send(data.data(), kLarge, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD)
                : MPI_Recv(data.data(), kLarge, MPI_BYTE, sender, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  require_death(error);
}

int test_until_done(MPI_Request& request, MPI_Status& status) {
  int error = MPI_SUCCESS;
  for (int is_done = 0; is_done == 0 && error == MPI_SUCCESS;)
    error = MPI_Testall(1, &request, &is_done, &status);
  return error;
}

void persistent_requests() {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) raise(SIGKILL);
  std::array<char, 1> data{};
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Status status;
  for (const bool waits : {false, true}) {
    MPI_Recv_init(data.data(), 1, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
    MPI_Start(&request);
    const int error = waits ? MPI_Waitall(1, &request, &status) : test_until_done(request, status);
    require(error == MPI_ERR_IN_STATUS, "the error of a persistent receive was lost");
    require_death(status.MPI_ERROR);
  }

  MPI_Irecv(data.data(), 1, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &request);
  require(test_until_done(request, status) != MPI_SUCCESS && status.MPI_ERROR == MPIX_ERR_PROC_FAILED_PENDING,
          "a receive from any source was not interrupted");
  MPIX_Comm_failure_ack(MPI_COMM_WORLD);
  MPI_Send("x", 1, MPI_BYTE, 0, 0, MPI_COMM_WORLD);
  require(MPI_Waitall(1, &request, &status) == MPI_SUCCESS && data[0] == 'x',
          "an interrupted receive did not succeed later");
}

// They end at once, until the dead rank holds all the room. MPI_Finalize then waits for the attached buffer.
void buffered_sends(bool is_persistent) {
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 1) raise(SIGKILL);
  std::array<char, 2000> data{};
  MPI_Request request = MPI_REQUEST_NULL;
  static std::array<char, kLarge> space;
  MPI_Buffer_attach(space.data(), kLarge);
  MPI_Bsend_init(data.data(), data.size(), MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
  int error = MPI_SUCCESS;
  while (error == MPI_SUCCESS) {
    if (is_persistent) MPI_Start(&request);
    error = is_persistent ? MPI_Wait(&request, MPI_STATUS_IGNORE)
                          : MPI_Bsend(data.data(), data.size(), MPI_BYTE, 1, 0, MPI_COMM_WORLD);
  }
  require_death(error);
}

}  // namespace

// These two take the place of the C library's.
extern "C" [[gnu::visibility("default")]] ssize_t process_vm_readv(pid_t pid, const iovec* local,
                                                                   size_t locals, const iovec* remote,
                                                                   size_t remotes,
                                                                   size_t /*flags*/) noexcept {
  return copy_or_die(SYS_process_vm_readv, pid, local, locals, remote, remotes);
}
extern "C" [[gnu::visibility("default")]] ssize_t process_vm_writev(pid_t pid, const iovec* local,
                                                                    size_t locals, const iovec* remote,
                                                                    size_t remotes,
                                                                    size_t /*flags*/) noexcept {
  return copy_or_die(SYS_process_vm_writev, pid, local, locals, remote, remotes);
}

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{{"sender", [] { transfer_until_death(1); }},
                                                    {"receiver", [] { transfer_until_death(0); }},
                                                    {"persistent", persistent_requests},
                                                    {"buffered", [] { buffered_sends(false); }},
                                                    {"restarted", [] { buffered_sends(true); }}};
  require(argc == 2 && scenarios.contains(argv[1]), "no such scenario");
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  scenarios.at(argv[1])();
  MPI_Finalize();
  std::fprintf(stderr, "rank %d has survived\n", rank);
}
#endif
