// How ranks find out that their counts differ. The first steps of an algorithm are the same for every size,
// and each frame's header says what size its writer has in mind and what it will do next.
#pragma once

#include "coll_sm/operation.hpp"

namespace sm_ll::coll {

class Agreement {
 public:
  static constexpr uint64_t kHasMore = uint64_t{1} << 63;        // Another piece follows, two steps on.
  static constexpr uint64_t kAwaitsConsent = uint64_t{1} << 62;  // To send plain messages.
  static constexpr uint64_t kIsBroken = uint64_t{1} << 61;

  Agreement(Operation& op, uint64_t size) : op_(op), header_(size % kIsBroken) {}

  bool holds() const { return header_ != kIsBroken; }
  uint64_t header() const { return header_; }
  void announce(uint64_t intent) {
    if (holds()) header_ = header_ % kIsBroken | intent;
  }

  // True if the frame's data may be used.
  bool check(const Frame& frame, size_t bytes) {
    if (frame.header != header_ || frame.data.size() != bytes) [[unlikely]] {
      header_ = kIsBroken;
      op_.fail(MPI_ERR_TRUNCATE);
    }
    return holds();
  }

 private:
  Operation& op_;
  uint64_t header_;
};

// Reads a writer's pieces from this step on, to no purpose but that it may go on.
Task discard_pieces(Operation& op, int writer, uint32_t step);

// Whether a block of `bytes` suits its room.
inline void check_size(Operation& op, const Call& call, size_t bytes, const TypedBuffer& room) {
  if (call.counts_vary ? bytes > room.bytes() : bytes != room.bytes()) op.fail(MPI_ERR_TRUNCATE);
}

inline void copy_own_block(Operation& op, const Call& call, const TypedBuffer& to, const TypedBuffer& from) {
  if (call.is_in_place) return;
  check_size(op, call, from.bytes(), to);
  if (from.is_contiguous()) return unpack({from.start(), from.bytes()}, to);
  mca::copy(to, from);
}

}  // namespace sm_ll::coll
