// osc/rdma of Open MPI 4.1.4 deadlocks on the first access to a dynamic window that spans nodes: it takes the
// exclusive lock on the target's list of regions, reads the list's length, and then waits for a shared lock
// on the same word. A BTL lets that shared lock succeed, by hiding the exclusive one from it.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sm_ll::mca {

struct RemoteWord {
  const void* endpoint = nullptr;
  uint64_t address = 0;

  bool operator==(const RemoteWord&) const = default;
};

// Whether what this thread registers now is osc/rdma's own state of a dynamic window. Such a window starts
// with none of the user's memory, and the user's accesses never come with these registrations' handles.
bool is_creating_dynamic_window();
void note_creating_dynamic_window(bool creating);

// A BTL tells the next three its atomics and gets, but only those that come with such a handle.
void note_compare_and_swap(RemoteWord word, uint64_t expected, uint64_t value);
void note_window_get(RemoteWord start, size_t bytes);

// The bits to clear in the value that this fetch-and-add returns: none, but for that shared lock.
uint64_t bits_to_hide(RemoteWord word, uint64_t operand);

}  // namespace sm_ll::mca
