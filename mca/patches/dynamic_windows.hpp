// osc/rdma of Open MPI 4.1.4 deadlocks on the first access to a dynamic window that spans nodes: it takes the
// exclusive lock on the target's list of regions, reads the list's length, and then waits for a shared lock
// on the same word. A BTL tells these functions its atomics and gets, and so lets that shared lock succeed.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sm_ll::mca {

struct RemoteWord {
  const void* endpoint = nullptr;
  uint64_t address = 0;

  bool operator==(const RemoteWord&) const = default;
};

void note_compare_and_swap(RemoteWord word, uint64_t expected, uint64_t value);
void note_window_get(RemoteWord start, size_t bytes);

// The bits to clear in the value that this fetch-and-add returns: none, but for that shared lock.
uint64_t bits_to_hide(RemoteWord word, uint64_t operand);

}  // namespace sm_ll::mca
