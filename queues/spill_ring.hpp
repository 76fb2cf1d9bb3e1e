// The arithmetic of a ring of bytes for data that does not fit beside its flag.
//
// A body takes whole cache lines and never wraps: it skips the end of the ring instead. The ring runs
// backwards, so that prefetching past the end of a body meets lines already read, not lines about to be
// written.
#pragma once

#include "queues/memory.hpp"

namespace sm_ll {

class SpillRing {
 public:
  SpillRing() = default;
  explicit SpillRing(size_t bytes) : bytes_(static_cast<uint32_t>(bytes)) {}

  uint32_t bytes() const { return bytes_; }
  // All that has been used or skipped. It wraps; only differences matter.
  uint32_t total() const { return total_; }

  // `freed` is what total() was after the last body that has been read.
  bool has_room(size_t body_bytes, uint32_t freed) const {
    return total_ - freed + cost(body_bytes) <= bytes_;
  }

  // Where the next body begins, if it has this size.
  uint32_t offset_for(size_t body_bytes) const {
    return (skips(body_bytes) ? bytes_ : left_) - padded(body_bytes);
  }

  void advance(size_t body_bytes) {
    total_ += cost(body_bytes);
    left_ = offset_for(body_bytes);
  }

 private:
  static uint32_t padded(size_t bytes) { return static_cast<uint32_t>(round_up(bytes, kCacheLine)); }
  bool skips(size_t body_bytes) const { return padded(body_bytes) > left_; }
  uint32_t cost(size_t body_bytes) const { return (skips(body_bytes) ? left_ : 0) + padded(body_bytes); }

  uint32_t bytes_ = 0;
  uint32_t left_ = bytes_;
  uint32_t total_ = 0;
};

}  // namespace sm_ll
