// Preloaded into a rank: its other threads often lose the CPU right after they have let go of a mutex.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <chrono>
#include <random>
#include <thread>

extern "C" [[gnu::visibility("default")]] int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  static const auto unlock =
      reinterpret_cast<int (*)(pthread_mutex_t*)>(dlsym(RTLD_NEXT, "pthread_mutex_unlock"));
  thread_local std::minstd_rand random(pthread_self());
  const int error = unlock(mutex);
  if (gettid() != getpid() && random() % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
  return error;
}
