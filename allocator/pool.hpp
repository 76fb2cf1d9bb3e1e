// One rank's bounded supply of room for what it sends. All of its book-keeping is in private memory.
//
//   fragments  one line each, for the list
//   lines      runs of them, for small bodies
//   blocks     all of one size, for large bodies
//
// No peer may hold more than a few times what is left, so those that stop reading leave room behind. And a
// fragment is set aside for each peer that holds none, so no number of them can cut a rank off from the rest.
#pragma once

#include <vector>

#include "allocator/fragment.hpp"
#include "allocator/line_map.hpp"

namespace sm_ll {

struct PoolSizes {
  size_t fragments = 0;
  size_t lines = 0;  // A multiple of LineMap::kMaxRun.
  size_t blocks = 0;
  size_t block_bytes = 0;

  size_t bytes() const { return blocks * block_bytes + (lines + fragments) * kCacheLine; }
};

// What one peer has not given back yet.
struct Holdings {
  uint16_t fragments = 0;
  uint16_t lines = 0;
  uint16_t blocks = 0;
};

// A control message ends a wait of the peer's, so it is not held to the peer's fair part.
enum class Priority : uint8_t { data, control };

class Pool {
 public:
  static constexpr size_t kMaxLinesBytes = LineMap::kMaxRun * kCacheLine;

  // The blocks come first at `start`, and keep its alignment.
  Pool(Offset start, const PoolSizes& sizes, size_t peers)
      : sizes_(sizes),
        lines_at_(static_cast<size_t>(start) + sizes.blocks * sizes.block_bytes),
        fragments_at_(lines_at_ + sizes.lines * kCacheLine),
        lines_(sizes.lines),
        empty_handed_(peers) {
    warm_.reserve(sizes.blocks);
    for (size_t block = sizes.blocks; block-- > 0;)
      cold_.push_back(Offset{static_cast<size_t>(start) + block * sizes.block_bytes});
    for (size_t index = sizes.fragments; index-- > 0;) fragments_.push_back(static_cast<uint16_t>(index));
  }

  bool has_fragments(const Holdings& held, size_t count, Priority priority = Priority::data) const {
    if (held.fragments == 0 && count == 1) return !fragments_.empty();
    const size_t kept_back = std::min(empty_handed_, sizes_.fragments * 3 / 4) + count - 1;
    const size_t spare = fragments_.size() - std::min(kept_back, fragments_.size());
    return priority == Priority::control ? spare > 0 : held.fragments + count <= 3 * spare;
  }
  Offset take_fragment(Holdings& held) {
    if (held.fragments++ == 0) --empty_handed_;
    const size_t index = fragments_.back();
    fragments_.pop_back();
    return Offset{fragments_at_ + index * kCacheLine};
  }
  void give_back_fragment(Holdings& held, Offset fragment) {
    if (--held.fragments == 0) ++empty_handed_;
    fragments_.push_back(static_cast<uint16_t>(index_of(fragment)));
  }
  size_t index_of(Offset fragment) const {
    return (static_cast<size_t>(fragment) - fragments_at_) / kCacheLine;
  }
  size_t fragments_in_use() const { return sizes_.fragments - fragments_.size(); }

  // Where take_lines would put so many bytes, or none.
  [[gnu::always_inline]] Offset find_lines(const Holdings& held, size_t bytes) {
    const size_t count = lines_for(bytes);
    if (bytes > kMaxLinesBytes || held.lines + count > 3 * lines_.free()) return Offset::none;
    const std::optional<size_t> first = lines_.find(count);
    return first ? Offset{lines_at_ + *first * kCacheLine} : Offset::none;
  }
  [[gnu::always_inline]] void take_lines(Holdings& held, Offset body, size_t bytes) {
    held.lines = static_cast<uint16_t>(held.lines + lines_for(bytes));
    lines_.take(line_of(body), lines_for(bytes));
  }
  // Whether as many lines again are free right behind those taken last.
  bool has_lines_after_last(size_t bytes) const { return lines_.is_free_after_last(lines_for(bytes)); }
  void give_back_lines(Holdings& held, Offset body, size_t bytes) {
    held.lines = static_cast<uint16_t>(held.lines - lines_for(bytes));
    lines_.give_back(line_of(body), lines_for(bytes));
  }

  size_t free_blocks() const { return warm_.size() + cold_.size(); }
  bool has_blocks(const Holdings& held, size_t count) const {
    return count <= free_blocks() && held.blocks + count <= 2 * (free_blocks() - count + 1);
  }
  // Whether the next block is one that this rank has just read, and so has in its cache.
  bool has_warm_block() const { return !warm_.empty(); }
  bool has_cold_block() const { return !cold_.empty(); }
  Offset take_block(Holdings& held) {
    ++held.blocks;
    return pop(has_warm_block() ? warm_ : cold_);
  }
  void give_back_block(Holdings& held, Offset block) {
    --held.blocks;
    cold_.push_back(block);
  }
  // Keeps a block that was received, and returns one for its sender. Every rank always owns as many.
  Offset swap_block(Offset received) {
    if (!has_cold_block()) return received;
    warm_.push_back(received);
    return pop(cold_);
  }

  static size_t lines_for(size_t bytes) { return (bytes + kCacheLine - 1) / kCacheLine; }

 private:
  size_t line_of(Offset body) const { return (static_cast<size_t>(body) - lines_at_) / kCacheLine; }
  static Offset pop(std::vector<Offset>& blocks) {
    const Offset block = blocks.back();
    blocks.pop_back();
    return block;
  }

  PoolSizes sizes_;
  size_t lines_at_;
  size_t fragments_at_;
  LineMap lines_;
  std::vector<Offset> warm_;
  std::vector<Offset> cold_;
  std::vector<uint16_t> fragments_;
  size_t empty_handed_;  // Peers that hold no fragment.
};

}  // namespace sm_ll
