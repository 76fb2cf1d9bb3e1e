// The kernel's copy between two processes.
#pragma once

#include <cstddef>

#include "channel/bootstrap/modex_record.hpp"

namespace sm_ll {

enum class Direction : uint8_t { from_peer, to_peer };

struct CopyRange {
  std::byte* local;
  uint64_t remote;
  size_t bytes;
};

// Access to one peer's memory, found by trial: any of Yama, seccomp or a namespace may deny it.
class Cma {
 public:
  void forbid() { state_ = State::denied; }
  bool is_denied() const { return state_ == State::denied; }

  // The first call reads the peer's token through its pid, which proves that the pid is that peer.
  bool is_allowed(const ModexRecord& peer);

  // After a failure, some bytes may have been copied.
  bool copy(const ModexRecord& peer, Direction direction, CopyRange range);

  // Whether the peer is known to have died.
  bool has_ended(const ModexRecord& peer) const;

 private:
  enum class State : uint8_t { untried, allowed, denied };
  State state_ = State::untried;
};

}  // namespace sm_ll
