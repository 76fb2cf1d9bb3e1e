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

  // The first line of a free run, which stays free.
  std::optional<size_t> find(size_t count) {
    if (count > free_) return std::nullopt;
    for (size_t left = words_.size(); left > 0; --left) {
      uint64_t starts = words_[word_];
      for (size_t length = 1; length < count && starts != 0;) {
        const size_t step = std::min(length, count - length);
        starts &= starts >> step;
        length += step;
      }
      if (starts != 0) return word_ * kMaxRun + static_cast<size_t>(std::countr_zero(starts));
      if (++word_ == words_.size()) word_ = 0;
    }
    return std::nullopt;
  }

  void take(size_t first, size_t count) {
    words_[first / kMaxRun] &= ~mask(first, count);
    free_ -= count;
  }

  void give_back(size_t first, size_t count) {
    words_[first / kMaxRun] |= mask(first, count);
    free_ += count;
  }

 private:
  static uint64_t mask(size_t first, size_t count) {
    return ~uint64_t{0} >> (kMaxRun - count) << first % kMaxRun;
  }

  std::vector<uint64_t> words_;  // A set bit is a free line.
  size_t free_ = 0;
  size_t word_ = 0;
};

}  // namespace sm_ll
