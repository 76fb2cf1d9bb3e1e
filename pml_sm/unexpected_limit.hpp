// The limit on unexpected data. Past it, senders are asked to keep their data until it is wanted.
//
// Some programs need more buffering than MPI promises. The limit gives way for them: at once if the ranks
// are provably deadlocked, else when this rank has polled for a while and taken neither buffered data nor
// the oldest message held back. Other traffic is no sign that it will.
#pragma once

#include <functional>

#include "channel/node.hpp"
#include "pml_sm/receive.hpp"

namespace sm_ll::lane {

struct UnexpectedLimitSettings {
  size_t bytes;
  Clock::duration stall;
};

// The caller holds the node's lock.
class UnexpectedLimit final : private ProgressCallback {
 public:
  // `fetch` brings in a held-back message for which there is room again.
  UnexpectedLimit(Node& node, UnexpectedLimitSettings settings, std::function<void(Unexpected&)> fetch)
      : node_(node), limit_(settings.bytes), stall_(settings.stall), fetch_(std::move(fetch)) {}

  void add(size_t bytes) {
    bytes_ += bytes;
    if (bytes_ > limit_ && !is_congested_) set_congested(true);
  }

  void remove(size_t bytes) {
    bytes_ -= bytes;
    stalled_ = {};
    if (is_congested_ && bytes_ <= limit_ / 2) set_congested(false);
  }

  void hold(Unexpected& message);
  void release(Unexpected& message);

 private:
  int run() override;
  void set_congested(bool is_congested);
  bool has_stalled();
  bool is_deadlocked() const;

  Node& node_;
  size_t bytes_ = 0;
  size_t limit_;
  bool is_congested_ = false;
  Clock::duration stall_;
  Clock::duration stalled_{};
  Clock::time_point last_look_;
  std::list<Unexpected*> held_back_;
  std::function<void(Unexpected&)> fetch_;
};

}  // namespace sm_ll::lane
