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

 protected:
  ~Receive() = default;
};

struct Unexpected : Matchable {
  enum class Data : uint8_t { at_sender, arriving, here };

  // Makes room for the data.
  void allocate() {
    if (bytes <= small.size() || large) return;
    large = std::make_unique_for_overwrite<std::byte[]>(bytes);
    large_bytes = bytes;
  }
  void free_large() {
    large.reset();
    large_bytes = 0;
  }
  std::byte* data() { return large ? large.get() : small.data(); }
  // What it counts for against the limit.
  size_t weight() const { return std::max(bytes, sizeof(*this)); }

  Endpoint* peer = nullptr;
  size_t bytes = 0;
  Data state = Data::here;
  RemoteBuffer source;          // If the data is here and this has an export, its sender awaits the match.
  Receive* claimant = nullptr;  // Matched while arriving.
  uint32_t exemptions = 0;      // That its sender had been granted when it came.
  boost::intrusive::list_member_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> held_back;
  std::unique_ptr<std::byte[]> large;  // A spare entry may keep it for a message of the same size.
  size_t large_bytes = 0;
  std::array<std::byte, 48> small;
};

using HeldBack = boost::intrusive::list<
    Unexpected,
    boost::intrusive::member_hook<Unexpected, decltype(Unexpected::held_back), &Unexpected::held_back>,
    boost::intrusive::constant_time_size<false>>;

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
