// Counts the allocations and locks of openib itself while two ranks exchange small messages.
#include <dlfcn.h>
#include <mpi.h>
#include <pthread.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#define EXPORT __attribute__((visibility("default")))

namespace {

thread_local bool counting = false;
int allocations = 0;
int locks = 0;

void count(int& counter, const void* caller) {
  Dl_info place{};
  if (!counting) return;
  counting = false;
  if (dladdr(caller, &place) != 0 && std::string_view(place.dli_fname).ends_with("mca_btl_openib.so"))
    ++counter;
  counting = true;
}

void round_trips(int rank) {
  std::array<char, 1024> data{};
  for (int turn = 0; turn < 100; ++turn) {
    for (const int bytes : {8, 200, 1024}) {
      if (turn % 2 == rank) {
        MPI_Send(data.data(), bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD);
      } else {
        MPI_Recv(data.data(), bytes, MPI_BYTE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      }
    }
  }
}

}  // namespace

EXPORT void* operator new(size_t bytes) {
  count(allocations, __builtin_return_address(0));
  return std::malloc(bytes);
}
EXPORT void operator delete(void* memory) noexcept { std::free(memory); }
EXPORT void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

extern "C" EXPORT int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static auto* const real =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  count(locks, __builtin_return_address(0));
  return real(mutex);
}

int main() {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  for (const char* phase : {"connecting", "connected"}) {
    allocations = locks = 0;
    counting = true;
    round_trips(rank);
    counting = false;
    if (rank == 0) std::printf("%s: %d allocations, %d locks\n", phase, allocations, locks);
  }
  MPI_Finalize();
}
