#include "btl_openib/locked_memory.hpp"

#include <sys/resource.h>

#include <cstdint>

namespace sm_ll::openib {

void raise_locked_memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_MEMLOCK, &limit);
}

size_t locked_memory_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur == RLIM_INFINITY ? SIZE_MAX : limit.rlim_cur;
}

std::string locked_memory_advice(size_t needed_bytes) {
  const size_t limit = locked_memory_limit();
  if (limit == SIZE_MAX) return "";
  return " The locked-memory limit (ulimit -l) is " + std::to_string(limit / 1024) +
         " KiB, and this rank needs at least " + std::to_string((needed_bytes + 1023) / 1024) +
         " KiB. Set memlock to unlimited in /etc/security/limits.conf and in the batch system.";
}

}  // namespace sm_ll::openib
