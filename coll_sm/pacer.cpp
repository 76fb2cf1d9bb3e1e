#include "coll_sm/pacer.hpp"

#include <algorithm>
#include <mutex>

#include "mca/compat/request.hpp"

namespace sm_ll::coll {

bool PacedEdge::is_open() {
  const size_t open = open_windows.load(std::memory_order_relaxed);
  if (open <= CollectivePlan::kOpenWindows) allowed_windows = CollectivePlan::kOpenWindows;
  if (open > allowed_windows) {
    const Clock::time_point now = Clock::now();
    if (stalled_since == Clock::time_point{}) stalled_since = now;
    if (now - stalled_since < CollectivePlan::kStall) return false;
    allowed_windows = open * tuning::kGrowthAfterStall;
  }
  stalled_since = {};
  return true;
}

void Pacer::watch(ompi_request_t* request, std::shared_ptr<PacedEdge> edge) {
  if (edge) edge->open_windows.fetch_add(1, std::memory_order_relaxed);
  const std::lock_guard guard(lock_);
  windows_.push_back({request, std::move(edge)});
  is_watching_.store(true, std::memory_order_relaxed);
}

void Pacer::collect() {
  for (;;) {
    std::unique_lock guard(lock_);
    const auto done = std::ranges::find_if(
        windows_, [](const Window& window) { return mca::is_complete(*window.request); });
    if (done == windows_.end()) return;
    if (done->edge) done->edge->open_windows.fetch_sub(1, std::memory_order_relaxed);
    ompi_request_t* request = done->request;
    windows_.erase(done);
    is_watching_.store(!windows_.empty(), std::memory_order_relaxed);
    guard.unlock();
    ompi_request_free(&request);
  }
}

}  // namespace sm_ll::coll
