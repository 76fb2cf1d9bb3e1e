// Stands in for librdmacm and the kernel, for any number of ranks in one process, on simulated time.
#pragma once

#include <cstddef>
#include <vector>

#include "paths/posix.hpp"

namespace sm_ll::openib::fake {

inline constexpr size_t kBacklog = 1024;
inline constexpr std::chrono::seconds kCallLifetime{
    70};  // after which a call that nobody took is unreachable

struct Fabric {
  paths::Time now;
  int rejections = 0;  // how many calls the kernel is yet to reject as stale
  size_t unreachable_calls = 0;
  std::vector<paths::Time> calls;
};

inline Fabric fabric;

void pass_time(paths::Duration step);

}  // namespace sm_ll::openib::fake
