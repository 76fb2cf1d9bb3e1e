// Hands out runs of up to 64 cache lines. It moves on through its region, so that a run is written again
// only long after it was read.
#pragma once

#include <bit>
#include <optional>
#include <vector>

#include "queues/memory.hpp"

namespace sm_ll {

class LineMap {
 public:
  static constexpr size_t kMaxRun = 64;

  LineMap() = default;
  // A multiple of kMaxRun.
  explicit LineMap(size_t lines) : words_(lines / kMaxRun, ~uint64_t{0}), free_(lines) {}

  size_t free() const { return free_; }

  // The first line of a free run, which stays free: right after the last one taken, if that can be.
  [[gnu::always_inline]] std::optional<size_t> find(size_t count) {
    return is_free_after_last(count) ? next_ : search(count);
  }

  [[gnu::always_inline]] bool is_free_after_last(size_t count) const {
    return next_ % kMaxRun != 0 && next_ % kMaxRun + count <= kMaxRun &&
           (~words_[next_ / kMaxRun] & mask(next_, count)) == 0;
  }

  [[gnu::always_inline]] void take(size_t first, size_t count) {
    words_[first / kMaxRun] &= ~mask(first, count);
    free_ -= count;
    next_ = first + count;
  }

  void give_back(size_t first, size_t count) {
    words_[first / kMaxRun] |= mask(first, count);
    free_ += count;
  }

 private:
  static uint64_t mask(size_t first, size_t count) {
    return ~uint64_t{0} >> (kMaxRun - count) << first % kMaxRun;
  }

  [[gnu::noinline]] std::optional<size_t> search(size_t count) const {
    size_t word = (next_ + kMaxRun - 1) / kMaxRun;
    for (size_t left = count <= free_ ? words_.size() : 0; left > 0; --left, ++word) {
      if (word == words_.size()) word = 0;
      uint64_t starts = words_[word];
      for (size_t length = 1; length < count && starts != 0;) {
        const size_t step = std::min(length, count - length);
        starts &= starts >> step;
        length += step;
      }
      if (starts != 0) return word * kMaxRun + static_cast<size_t>(std::countr_zero(starts));
    }
    return std::nullopt;
  }

  std::vector<uint64_t> words_;  // A set bit is a free line.
  size_t free_ = 0;
  size_t next_ = 0;
};

}  // namespace sm_ll
