// The limit on unexpected data. A sender that holds more than its part of it is throttled: it sends only
// requests-to-send, and keeps the data until that is wanted.
//
// Some programs need more buffering than MPI promises, and the limit gives way to them in two stages:
//  - For one sender, up to 32 times the limit, if this rank has polled for a moment and taken nothing of
//    that sender's. This ends with the next message taken, so a flood to a slow receiver stays small.
//  - Fourfold beyond that, if this rank has polled for seconds. This ends when the backlog has drained.
// The library's own messages wait for seconds at the first stage too, which bounds a loop of collectives.
// Either comes at once if the ranks are provably deadlocked.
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
  // `fetch` brings in a held-back message for which there is room.
  UnexpectedLimit(Node& node, UnexpectedLimitSettings settings, std::function<void(Unexpected&)> fetch);

  // For a message whose data takes room here.
  void add(Unexpected& message);
  void remove(const Unexpected& message);

  // For a message that its sender would have sent at once.
  void hold(Unexpected& message);
  void release(Unexpected& message);

 private:
  struct Source {
    size_t bytes = 0;
    bool is_throttled = false;
    bool is_exempt = false;  // From the first stage.
    bool is_exempt_in_advance = false;
    bool is_listed = false;
    uint32_t exemptions = 0;
    Clock::duration taken_at{};  // On the clock of polled_.
    HeldBack held_back;
  };

  Source& source_of(const Unexpected& message) { return sources_[*message.peer->local_rank]; }
  uint32_t rank_of(const Source& source) const { return static_cast<uint32_t>(&source - sources_.data()); }
  bool exceeds(const Source& source, size_t limit) const;
  void update_throttle(Source& source);
  int run() override;
  int serve(Source& source, bool is_deadlocked);
  Clock::duration patience_with(const Source& source) const;
  void raise_hard_limit();

  Node& node_;
  UnexpectedLimitSettings settings_;
  size_t hard_limit_;
  size_t bytes_ = 0;
  size_t holders_ = 0;  // Sources with any bytes.
  std::vector<Source> sources_;
  std::vector<Source*> waiting_;  // Those with held-back messages.
  size_t turn_ = 0;
  Clock::duration polled_{};  // The time spent polling while any was held back.
  Clock::duration last_taken_{};
  Clock::time_point last_look_;
  bool has_warned_ = false;
  std::function<void(Unexpected&)> fetch_;
};

}  // namespace sm_ll::lane
