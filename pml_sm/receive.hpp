// The two things that the lane matches: a receive, and a message that came before its receive.
#pragma once

#include "pml_sm/match_queue.hpp"
#include "pml_sm/wire.hpp"

namespace sm_ll::lane {

// on_received says that it is complete, however the data came.
class Receive : public Matchable, public RendezvousReceive {
 public:
  size_t capacity = 0;
  // Once matched:
  Pattern matched{};
  size_t message_bytes = 0;

  void note_match(Pattern message, size_t bytes) {
    matched = message;
    message_bytes = bytes;
  }
  size_t received_bytes() const { return std::min(capacity, message_bytes); }
  bool is_truncated() const { return message_bytes > capacity; }

  // Set for a receive that ob1 may match too. Then take_from_shadow is asked before every match.
  bool has_shadow = false;
  virtual bool take_from_shadow() { return true; }

 protected:
  ~Receive() = default;
};

struct Unexpected : Matchable {
  enum class Data : uint8_t { at_sender, arriving, here };

  // Makes room for the data.
  void allocate() {
    if (bytes > small.size()) large = std::make_unique_for_overwrite<std::byte[]>(bytes);
  }
  std::byte* data() { return large ? large.get() : small.data(); }
  size_t footprint() const { return sizeof(*this) + (large ? bytes : 0); }

  Endpoint* peer = nullptr;
  size_t bytes = 0;
  Data state = Data::here;
  RemoteBuffer source;          // If the data is here and this has an export, its sender awaits the match.
  Receive* claimant = nullptr;  // Matched while arriving.
  std::optional<std::list<Unexpected*>::iterator> held_back;
  std::unique_ptr<std::byte[]> large;
  std::array<std::byte, 48> small;
};

// Messages with negative tags belong to the library itself, and MPI_ANY_TAG must not see them.
struct Matcher {
  struct Queues {
    MatchQueue<Receive, true> posted;
    MatchQueue<Unexpected, false> unexpected;
  };

  Queues& for_tag(int32_t tag) { return tag < kAny ? library : user; }

  Queues user;
  Queues library;
};

}  // namespace sm_ll::lane
