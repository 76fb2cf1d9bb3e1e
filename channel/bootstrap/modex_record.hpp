// What a rank tells its peers about itself at start-up.
#pragma once

#include <sched.h>

#include <array>
#include <cstdint>

namespace sm_ll {

// Random, and so different for every process that ever runs.
using Token = std::array<uint64_t, 2>;

struct ModexRecord {
  Token token{};
  uint64_t token_address = 0;
  int32_t pid = 0;  // Means nothing in another PID namespace, until the token has been read through it.
  uint32_t job = 0;
  uint32_t ranks_on_node = 1;  // Of its job.
  uint64_t host = 0;           // Equal where abstract sockets reach each other.
  uint32_t user = 0;
  // See Place.
  int32_t socket = -1;
  int32_t cache = -1;
  int32_t numa_node = -1;
  bool has_threads = false;
  bool has_btl = false;
  bool joins_under_any_pml = false;  // Else only under ob1, for the BTL.
  bool uses_gpu = false;
  bool wants_lane = false;
  bool wants_collectives = false;
  bool wants_summary = false;
  bool allows_cma = true;
  cpu_set_t cpus{};
};

}  // namespace sm_ll
