#include "mca/patches/dynamic_windows.hpp"

#include <utility>

#include "mca/compat/open_mpi.hpp"
#include "ompi/win/win.h"

namespace sm_ll::mca {
namespace {

constexpr uint64_t kExclusive = uint64_t{1} << 63;
constexpr uint64_t kFromLockToLength = 16;

// The exclusive lock that this thread asked for last, and the one under which it then read a length.
thread_local RemoteWord locked;
thread_local RemoteWord region_lock;

bool has_dynamic_window() {
  for (int index = 0; index < opal_pointer_array_get_size(&ompi_mpi_windows); ++index) {
    const auto* window = static_cast<ompi_win_t*>(opal_pointer_array_get_item(&ompi_mpi_windows, index));
    if (window != nullptr && window != &ompi_mpi_win_null.win && window->w_flavor == MPI_WIN_FLAVOR_DYNAMIC)
      return true;
  }
  return false;
}

}  // namespace

void note_compare_and_swap(RemoteWord word, uint64_t expected, uint64_t value) {
  locked = expected == 0 && value == kExclusive ? word : RemoteWord{};
  region_lock = {};
}

void note_window_get(RemoteWord start, size_t bytes) {
  const RemoteWord lock{start.endpoint, start.address - kFromLockToLength};
  region_lock = bytes == sizeof(uint64_t) && lock == std::exchange(locked, {}) ? lock : RemoteWord{};
}

uint64_t bits_to_hide(RemoteWord word, uint64_t operand) {
  if (word == locked) locked = {};
  if (word != region_lock) return 0;
  region_lock = {};
  return OMPI_MAJOR_VERSION < 5 && operand == 1 && has_dynamic_window() ? kExclusive : 0;
}

}  // namespace sm_ll::mca
