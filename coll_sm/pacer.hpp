// Bounds how far a writer gets ahead of each reader, where no limit on unexpected data does. After each
// window of messages the writer sends an empty synchronous one, and waits for it only some windows later.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "channel/plan/collectives.hpp"
#include "channel/progress/lock.hpp"
#include "mca/compat/open_mpi.hpp"
#include "posix/clock.hpp"

namespace sm_ll::coll {

// Both ends of an edge count its messages alike.
class WindowCount {
 public:
  // True if this message ends a window.
  bool add(size_t bytes) {
    weight_ += std::clamp(bytes, CollectivePlan::kMinMessageWeight, CollectivePlan::kWindowBytes / 2);
    if (weight_ < CollectivePlan::kWindowBytes) return false;
    weight_ -= CollectivePlan::kWindowBytes;
    return true;
  }

 private:
  size_t weight_ = 0;
};

struct PacedEdge {
  // Whether the writer may go on. A program may rely on that, so after a stall it may.
  bool is_open();

  WindowCount sent;
  WindowCount received;
  std::atomic<size_t> open_windows = 0;  // Relaxed: it publishes nothing.
  size_t allowed_windows = CollectivePlan::kOpenWindows;
  Clock::time_point stalled_since{};
};

// The synchronous messages under way. They outlive their calls, and hold on to their communicators.
class Pacer {
 public:
  explicit Pacer(Lock& lock) : lock_(lock) {}

  // The edge is null for a receive. The caller does not hold the lock.
  void watch(ompi_request_t* request, std::shared_ptr<PacedEdge> edge);
  void poll() {
    if (is_watching_.load(std::memory_order_relaxed)) collect();
  }

 private:
  struct Window {
    ompi_request_t* request;
    std::shared_ptr<PacedEdge> edge;
  };
  void collect();

  Lock& lock_;
  std::atomic<bool> is_watching_ = false;  // Relaxed: a hint.
  std::vector<Window> windows_;
};

}  // namespace sm_ll::coll
