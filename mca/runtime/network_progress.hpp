// opal_progress without the node's poll, which would add to the latency of every remote message.
#pragma once

#include <atomic>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Relaxed: it may cost another thread one poll.
extern std::atomic<bool> skips_node;

inline void progress_network() {
  skips_node.store(true, std::memory_order_relaxed);
  opal_progress();
  skips_node.store(false, std::memory_order_relaxed);
}

}  // namespace sm_ll::mca
