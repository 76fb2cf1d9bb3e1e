#include "coll_sm/internal_calls.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include "mca/compat/call_name.hpp"

namespace sm_ll::coll {
namespace {

// Open MPI has one caller for the program's calls and three for its own. Relaxed: it caches a pure function.
class KnownCallers {
 public:
  bool contains(const void* caller) const {
    return std::ranges::any_of(
        callers_, [&](const auto& known) { return known.load(std::memory_order_relaxed) == caller; });
  }
  void add(const void* caller) {
    const size_t index = added_.fetch_add(1, std::memory_order_relaxed) % callers_.size();
    callers_[index].store(caller, std::memory_order_relaxed);
  }

 private:
  std::array<std::atomic<const void*>, 4> callers_{};
  std::atomic<size_t> added_ = 0;
};

KnownCallers internal_callers;
KnownCallers other_callers;

}  // namespace

bool is_internal_call(const void* caller) {
  if (caller != nullptr && other_callers.contains(caller)) return false;
  if (caller != nullptr && internal_callers.contains(caller)) return true;
  const bool is_internal = !mca::is_called_by("MPI_Iallreduce");
  if (caller != nullptr) (is_internal ? internal_callers : other_callers).add(caller);
  return is_internal;
}

}  // namespace sm_ll::coll
