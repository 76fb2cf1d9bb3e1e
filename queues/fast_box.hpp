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
#include <bit>
#include <optional>

#include "queues/memory.hpp"

namespace sm_ll {

// What a cell's flag says about its message.
struct BoxStamp {
  uint8_t lap;  // Differs from the previous lap's, so cells need no clearing.
  uint8_t kind;
  uint8_t tag;
  uint8_t head_bytes;
  uint16_t body_bytes;
  uint16_t listed_before;  // How many messages of this pair had gone by the list, to keep their order.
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

  BoxPlace place(size_t head_bytes, size_t body_bytes) const {
    std::byte* head = cell().data;
    return {head, spills(head_bytes, body_bytes) ? box_.spill + spill_start(body_bytes) : head + head_bytes};
  }

  void step(size_t head_bytes, size_t body_bytes) {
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

  // Where to write the next message, if there is room. The head must fit a cell.
  std::optional<BoxPlace> reserve(size_t head_bytes, size_t body_bytes) {
    if (!has_room(head_bytes, body_bytes)) [[unlikely]] {
      // Acquire: the reader has finished with the space that we overwrite. Pairs with BoxReader::pop.
      const uint64_t credit = this->box_.credit->load(std::memory_order_acquire);
      messages_taken_ = static_cast<uint32_t>(credit);
      spill_taken_ = static_cast<uint32_t>(credit >> 32);
      if (!has_room(head_bytes, body_bytes)) return std::nullopt;
    }
    return this->place(head_bytes, body_bytes);
  }

  void publish(BoxStamp stamp) {
    stamp.lap = this->lap_;
    // Release: the message. Pairs with BoxReader::peek.
    this->cell().stamp.store(std::bit_cast<uint64_t>(stamp), std::memory_order_release);
    this->step(stamp.head_bytes, stamp.body_bytes);
  }

 private:
  bool has_room(size_t head_bytes, size_t body_bytes) const {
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

  std::optional<BoxStamp> peek() const {
    // Acquire: the message. Pairs with BoxWriter::publish.
    const auto stamp = std::bit_cast<BoxStamp>(this->cell().stamp.load(std::memory_order_acquire));
    if (stamp.lap != this->lap_) return std::nullopt;
    return stamp;
  }

  BoxPlace front(BoxStamp stamp) const { return this->place(stamp.head_bytes, stamp.body_bytes); }

  void pop(BoxStamp stamp) {
    this->step(stamp.head_bytes, stamp.body_bytes);
    // Release: our reads of the message. Pairs with BoxWriter::reserve.
    this->box_.credit->store(uint64_t{this->spilled_} << 32 | this->messages_, std::memory_order_release);
  }
};

}  // namespace sm_ll
