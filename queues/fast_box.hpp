// The fast box: a ring for one busy pair, with the flag and a small message in one cache line.
// A body that does not fit its cell goes to a ring of bytes beside the cells.
//
// | Field       | Writer | Reader                          | Line      |
// |-------------|--------|---------------------------------|-----------|
// | stamp, data | writer | reader, polling                 | the cell  |
// | spill       | writer | reader                          | their own |
// | credit      | reader | writer, only when it seems full | its own   |
#pragma once

#include <algorithm>
#include <utility>

#include "queues/memory.hpp"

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
  size_t head_bytes() const { return static_cast<uint8_t>(bits_ >> 8); }
  uint16_t label() const { return static_cast<uint16_t>(bits_ >> 16); }
  size_t body_bytes() const { return static_cast<uint16_t>(bits_ >> 32); }
  uint16_t listed_before() const { return static_cast<uint16_t>(bits_ >> 48); }
  uint64_t bits_in_lap(uint8_t lap) const { return bits_ | lap; }

 private:
  uint64_t bits_;
};

template <class Memory = NativeMemory>
struct alignas(kCacheLine) BoxCell {
  static constexpr size_t kDataBytes = kCacheLine - sizeof(uint64_t);
  typename Memory::template Atomic<uint64_t> stamp;
  std::byte data[kDataBytes];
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
  uint32_t messages() const { return messages_; }

 protected:
  BoxCursor() = default;
  explicit BoxCursor(const BoxView<Memory>& box) : box_(box) {}

  static bool spills(size_t head_bytes, size_t body_bytes) {
    return head_bytes + body_bytes > BoxCell<Memory>::kDataBytes;
  }
  static uint32_t padded(size_t bytes) { return static_cast<uint32_t>(round_up(bytes, kCacheLine)); }

  BoxCell<Memory>& cell() const { return box_.cells[messages_ & (box_.cell_count - 1)]; }

  // A body never wraps: it skips the end of the ring instead.
  uint32_t skip(size_t body_bytes) const {
    const uint32_t left = box_.spill_bytes - spill_at_;
    return padded(body_bytes) > left ? left : 0;
  }
  uint32_t spill_start(size_t body_bytes) const {
    return padded(body_bytes) > box_.spill_bytes - spill_at_ ? 0 : spill_at_;
  }

  // The ring runs backwards, so that prefetching past the end of a body meets lines already read, not lines
  // about to be written.
  std::byte* spill_place(size_t body_bytes) const {
    return box_.spill + box_.spill_bytes - spill_start(body_bytes) - padded(body_bytes);
  }

  [[gnu::always_inline]] BoxPlace place(size_t head_bytes, size_t body_bytes) const {
    std::byte* head = cell().data;
    return {head, spills(head_bytes, body_bytes) ? spill_place(body_bytes) : head + head_bytes};
  }

  [[gnu::always_inline]] void step(size_t head_bytes, size_t body_bytes) {
    if (spills(head_bytes, body_bytes)) {
      spilled_ += skip(body_bytes) + padded(body_bytes);
      spill_at_ = spill_start(body_bytes) + padded(body_bytes);
    }
    if ((++messages_ & (box_.cell_count - 1)) == 0) ++lap_;
  }

  BoxView<Memory> box_;
  uint32_t messages_ = 0;  // These two totals wrap; only their differences matter.
  uint32_t spilled_ = 0;
  uint32_t spill_at_ = 0;
  uint8_t lap_ = 1;
};

template <class Memory = NativeMemory>
class BoxWriter : public BoxCursor<Memory> {
 public:
  BoxWriter() = default;
  explicit BoxWriter(const BoxView<Memory>& box) : BoxCursor<Memory>(box) {}

  size_t largest_body() const { return std::min<size_t>(this->box_.spill_bytes / 2, UINT16_MAX); }

  // Whether the next message fits now, at place(). The head must fit a cell.
  [[gnu::always_inline]] bool reserve(size_t head_bytes, size_t body_bytes) {
    return has_room(head_bytes, body_bytes) || (refresh_credit() && has_room(head_bytes, body_bytes));
  }

  using BoxCursor<Memory>::place;

  // True if the reader has taken anything since the last call.
  [[gnu::always_inline]] bool refresh_credit() {
    // Acquire: the reader has finished with the space that we overwrite. Pairs with BoxReader::pop.
    const uint64_t credit = this->box_.credit->load(std::memory_order_acquire);
    spill_taken_ = static_cast<uint32_t>(credit >> 32);
    return std::exchange(messages_taken_, static_cast<uint32_t>(credit)) != static_cast<uint32_t>(credit);
  }

  [[gnu::always_inline]] void publish(BoxStamp stamp) {
    // Release: the message. Pairs with BoxReader::peek.
    this->cell().stamp.store(stamp.bits_in_lap(this->lap_), std::memory_order_release);
    this->step(stamp.head_bytes(), stamp.body_bytes());
  }

 private:
  [[gnu::always_inline]] bool has_room(size_t head_bytes, size_t body_bytes) const {
    if (this->messages_ - messages_taken_ >= this->box_.cell_count) return false;
    return !this->spills(head_bytes, body_bytes) ||
           this->spilled_ - spill_taken_ + this->skip(body_bytes) + this->padded(body_bytes) <=
               this->box_.spill_bytes;
  }

  uint32_t messages_taken_ = 0;
  uint32_t spill_taken_ = 0;
};

template <class Memory = NativeMemory>
class BoxReader : public BoxCursor<Memory> {
 public:
  BoxReader() = default;
  explicit BoxReader(const BoxView<Memory>& box) : BoxCursor<Memory>(box) {}

  BoxStamp peek() const {
    // Acquire: the message. Pairs with BoxWriter::publish.
    return BoxStamp(this->cell().stamp.load(std::memory_order_acquire));
  }
  // Whether what peek returned is the next message's.
  bool is_new(BoxStamp stamp) const { return stamp.lap() == this->lap_; }

  [[gnu::always_inline]] BoxPlace front(BoxStamp stamp) const {
    return this->place(stamp.head_bytes(), stamp.body_bytes());
  }

  [[gnu::always_inline]] void pop(BoxStamp stamp) {
    this->step(stamp.head_bytes(), stamp.body_bytes());
    // Release: our reads of the message. Pairs with BoxWriter::refresh_credit.
    this->box_.credit->store(uint64_t{this->spilled_} << 32 | this->messages_, std::memory_order_release);
  }
};

}  // namespace sm_ll
