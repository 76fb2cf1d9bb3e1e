// The fast box: a ring for one busy pair, with the flag and a small message in one cache line.
// A body that does not fit its cell goes to a ring of bytes beside the cells. A burst costs a cache miss
// per cell, so in a burst two small messages share one: the first says so, and clears the second's flag.
//
// | Field       | Writer | Reader                          | Line      |
// |-------------|--------|---------------------------------|-----------|
// | stamp, data | writer | reader, polling                 | the cell  |
// | spill       | writer | reader                          | their own |
// | credit      | reader | writer, only when it seems full | its own   |
#pragma once

#include <algorithm>
#include <utility>

#include "queues/spill_ring.hpp"

namespace sm_ll {

// What a cell's flag says about its message. It is built and read in a register: put together in memory, it
// could be loaded only after every earlier store, the cell's too, had won its cache line.
class BoxStamp {
 public:
  // `listed_before` is how many messages of this pair had gone by the list, to keep their order.
  BoxStamp(uint16_t label, size_t head_bytes, size_t body_bytes, uint16_t listed_before)
      : bits_(head_bytes << 8 | uint64_t{label} << 16 | body_bytes << 32 | uint64_t{listed_before} << 48) {}
  explicit BoxStamp(uint64_t bits) : bits_(bits) {}

  // Differs from the previous lap's, so cells need no clearing.
  uint8_t lap() const { return static_cast<uint8_t>(bits_); }
  size_t head_bytes() const { return (bits_ >> 8) & 0x3f; }
  bool shares_cell() const { return (bits_ & kSharesCell) != 0; }
  // It fills the second half of a cell, since the next message needs a whole one.
  bool is_filler() const { return (bits_ & kFiller) != 0; }
  uint16_t label() const { return static_cast<uint16_t>(bits_ >> 16); }
  size_t body_bytes() const { return static_cast<uint16_t>(bits_ >> 32); }
  uint16_t listed_before() const { return static_cast<uint16_t>(bits_ >> 48); }
  uint64_t bits() const { return bits_; }

  static constexpr uint64_t kSharesCell = 0x4000;
  static constexpr uint64_t kFiller = 0x8000;

 private:
  uint64_t bits_;
};

// A message that needs the whole cell runs over the second half, its flag included.
template <class Memory = NativeMemory>
struct alignas(kCacheLine) BoxCell {
  static constexpr size_t kDataBytes = kCacheLine - sizeof(uint64_t);
  static constexpr size_t kHalfDataBytes = kCacheLine / 2 - sizeof(uint64_t);
  struct Half {
    typename Memory::template Atomic<uint64_t> stamp;
    std::byte data[kHalfDataBytes];
  };
  Half halves[2];
};

template <class Memory = NativeMemory>
struct BoxView {
  typename Memory::template Atomic<uint64_t>* credit = nullptr;
  BoxCell<Memory>* cells = nullptr;
  std::byte* spill = nullptr;
  uint32_t cell_count = 0;  // A power of two, at least 2.
  uint32_t spill_bytes = 0;
};

struct BoxPlace {
  std::byte* head;
  std::byte* body;
};

// A place in a box. Writer and reader step through the same sizes, so no position is ever sent.
template <class Memory>
class BoxCursor {
 public:
  bool is_open() const { return box_.cells != nullptr; }
  uint32_t position() const { return position_; }

 protected:
  BoxCursor() = default;
  explicit BoxCursor(const BoxView<Memory>& box) : box_(box), spill_(box.spill_bytes) {}

  static bool spills(size_t head_bytes, size_t body_bytes) {
    return head_bytes + body_bytes > BoxCell<Memory>::kDataBytes;
  }

  auto& cell(size_t ahead) const { return box_.cells[(position_ / 2 + ahead) & (box_.cell_count - 1)]; }
  auto& half() const { return cell(0).halves[position_ % 2]; }
  bool is_mid_cell() const { return position_ % 2 != 0; }

  [[gnu::always_inline]] BoxPlace place(size_t head_bytes, size_t body_bytes) const {
    // Not through the array, whose bound the compiler would hold against a whole cell's data.
    std::byte* head = reinterpret_cast<std::byte*>(&half()) + sizeof(half().stamp);
    return {head,
            spills(head_bytes, body_bytes) ? box_.spill + spill_.offset_for(body_bytes) : head + head_bytes};
  }

  [[gnu::always_inline]] void step(BoxStamp stamp) {
    if (spills(stamp.head_bytes(), stamp.body_bytes())) spill_.advance(stamp.body_bytes());
    position_ = stamp.shares_cell() ? position_ + 1 : (position_ | 1) + 1;
    if ((position_ & (2 * box_.cell_count - 1)) == 0) ++lap_;
  }

  BoxView<Memory> box_;
  SpillRing spill_;
  uint32_t position_ = 0;  // In halves of cells. It wraps; only differences matter.
  uint8_t lap_ = 1;
};

template <class Memory = NativeMemory>
class BoxWriter : public BoxCursor<Memory> {
 public:
  BoxWriter() = default;
  explicit BoxWriter(const BoxView<Memory>& box) : BoxCursor<Memory>(box) {}

  size_t largest_body() const { return std::min<size_t>(this->spill_.bytes() / 2, UINT16_MAX); }

  // Whether the next message fits now, at place(). The head must fit a cell.
  [[gnu::always_inline]] bool reserve(size_t head_bytes, size_t body_bytes, uint16_t listed_before) {
    if (this->is_mid_cell() && !fits_half(head_bytes, body_bytes)) [[unlikely]] {
      store(BoxStamp(BoxStamp(0, 0, 0, listed_before).bits() | BoxStamp::kFiller));
    }
    return has_room(head_bytes, body_bytes) || (refresh_credit() && has_room(head_bytes, body_bytes));
  }

  using BoxCursor<Memory>::place;

  // True if the reader has taken anything since the last call.
  [[gnu::always_inline]] bool refresh_credit() {
    // Acquire: the reader has finished with the space that we overwrite. Pairs with BoxReader::pop.
    const uint64_t credit = this->box_.credit->load(std::memory_order_acquire);
    spill_taken_ = static_cast<uint32_t>(credit >> 32);
    return std::exchange(position_taken_, static_cast<uint32_t>(credit)) != static_cast<uint32_t>(credit);
  }

  // In the unit of position().
  uint32_t unread() {
    refresh_credit();
    return this->position_ - position_taken_;
  }

  [[gnu::always_inline]] void publish(BoxStamp stamp, bool is_in_burst) {
    if (!is_in_burst || this->is_mid_cell() || !fits_half(stamp.head_bytes(), stamp.body_bytes()))
      return store(stamp);
    if (this->position_ % (2 * kClaimedAtOnce) == 0) claim_next_cells();
    (&this->half())[1].stamp.store(static_cast<uint8_t>(this->lap_ - 1), std::memory_order_relaxed);
    store(BoxStamp(stamp.bits() | BoxStamp::kSharesCell));
  }

 private:
  static constexpr uint32_t kClaimedAtOnce = 16;

  [[gnu::always_inline]] void claim_next_cells() const {
    if (!has_cells(1 + kClaimedAtOnce)) return;
    claim_lines(kClaimedAtOnce, [this](size_t index) { return this->cell(1 + index).halves[0].data; });
  }

  // A cell is free only once both halves are.
  bool has_cells(uint32_t count) const {
    return (this->position_ - (position_taken_ & ~1U)) / 2 + count <= this->box_.cell_count;
  }

  static bool fits_half(size_t head_bytes, size_t body_bytes) {
    return head_bytes + (BoxCursor<Memory>::spills(head_bytes, body_bytes) ? 0 : body_bytes) <=
           BoxCell<Memory>::kHalfDataBytes;
  }

  [[gnu::always_inline]] void store(BoxStamp stamp) {
    // Release: the message, and the cleared flag beside it. Pairs with BoxReader::peek.
    this->half().stamp.store(stamp.bits() | this->lap_, std::memory_order_release);
    this->step(stamp);
  }

  [[gnu::always_inline]] bool has_room(size_t head_bytes, size_t body_bytes) const {
    if (!has_cells(1)) return false;
    return !this->spills(head_bytes, body_bytes) || this->spill_.has_room(body_bytes, spill_taken_);
  }

  uint32_t position_taken_ = 0;
  uint32_t spill_taken_ = 0;
};

template <class Memory = NativeMemory>
class BoxReader : public BoxCursor<Memory> {
 public:
  BoxReader() = default;
  explicit BoxReader(const BoxView<Memory>& box) : BoxCursor<Memory>(box) {}

  BoxStamp peek() const {
    // Acquire: the message. Pairs with BoxWriter::store.
    return BoxStamp(this->half().stamp.load(std::memory_order_acquire));
  }
  // Whether what peek returned is the next message's.
  bool is_new(BoxStamp stamp) const { return stamp.lap() == this->lap_; }

  [[gnu::always_inline]] BoxPlace front(BoxStamp stamp) const {
    return this->place(stamp.head_bytes(), stamp.body_bytes());
  }

  [[gnu::always_inline]] void pop(BoxStamp stamp) {
    constexpr uint32_t kCellsAhead = 4;
    if (stamp.shares_cell()) __builtin_prefetch(&this->cell(kCellsAhead));
    this->step(stamp);
    // Release: our reads of the message. Pairs with BoxWriter::refresh_credit.
    this->box_.credit->store(uint64_t{this->spill_.total()} << 32 | this->position_,
                             std::memory_order_release);
  }
};

}  // namespace sm_ll
