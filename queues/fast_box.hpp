// The fast box: a ring of cells from one writer to one reader, with the flag and a small message in one cache
// line. A burst costs a cache miss per cell, so in a burst two small messages share one: the first says so,
// and clears the second's flag.
//
// A box lies in its writer's memory. Once all is read, the writer may give it to another reader without
// asking the old one, which may be outside MPI: that one finds the lease changed.
//
// | Field            | Writer | Reader                     | Line                     |
// |------------------|--------|----------------------------|--------------------------|
// | stamp, data      | writer | reader, polling            | the cell                 |
// | credit, returned | reader | writer, when it needs room | their own                |
// | lease            | writer | reader, cached             | that of the other leases |
#pragma once

#include <array>
#include <utility>

#include "queues/memory.hpp"

namespace sm_ll {

// What a cell's flag says about its message. It is built and read in a register: put together in memory, it
// could be loaded only after every earlier store, the cell's too, had won its cache line.
class BoxStamp {
 public:
  BoxStamp(uint16_t label, size_t head_bytes, size_t body_bytes, uint16_t sequence)
      : bits_(head_bytes << 8 | uint64_t{label} << 16 | body_bytes << 32 | uint64_t{sequence} << 48) {}
  explicit BoxStamp(uint64_t bits) : bits_(bits) {}

  // Differs from the previous lap's, so cells need no clearing.
  uint8_t lap() const { return static_cast<uint8_t>(bits_); }
  size_t head_bytes() const { return (bits_ >> 8) & 0x3f; }
  bool shares_cell() const { return (bits_ & kSharesCell) != 0; }
  // It fills the second half of a cell, since the next message needs a whole one.
  bool is_filler() const { return (bits_ & kFiller) != 0; }
  uint16_t label() const { return static_cast<uint16_t>(bits_ >> 16); }
  size_t body_bytes() const { return static_cast<uint16_t>(bits_ >> 32); }
  uint16_t sequence() const { return static_cast<uint16_t>(bits_ >> 48); }
  uint64_t bits() const { return bits_; }

  static constexpr uint64_t kSharesCell = 0x4000;
  static constexpr uint64_t kFiller = 0x8000;

 private:
  uint64_t bits_;
};

inline constexpr size_t kCellDataBytes = kCacheLine - sizeof(uint64_t);
inline constexpr size_t kHalfCellDataBytes = kCacheLine / 2 - sizeof(uint64_t);
// So many messages in a box may each name a block, for which the reader returns one.
inline constexpr uint8_t kBlocksPerBox = 15;

template <class Memory = NativeMemory, uint32_t kCellCount = 32>
struct FastBox {
  static constexpr uint32_t kHalves = 2 * kCellCount;
  using Lease = typename Memory::template Atomic<uint32_t>;

  // A message that needs the whole cell runs over the second half, its flag included.
  struct Half {
    typename Memory::template Atomic<uint64_t> stamp;
    std::byte data[kHalfCellDataBytes];
  };

  alignas(kLinePair) typename Memory::template Atomic<uint32_t> credit;  // The reader's position.
  std::array<uint32_t, kBlocksPerBox> returned;
  alignas(kLinePair) std::array<Half, kHalves> halves;
};

// A place in a box. Writer and reader take the same steps, so no position is ever sent.
template <class Box>
class BoxCursor {
 public:
  bool is_open() const { return box_ != nullptr; }
  // In halves of cells. It wraps; only differences matter.
  uint32_t position() const { return position_; }

  // Not through the array, whose bound the compiler would hold against a whole cell's data.
  [[gnu::always_inline]] std::byte* data() const {
    return reinterpret_cast<std::byte*>(&half()) + sizeof(half().stamp);
  }

 protected:
  BoxCursor() = default;
  explicit BoxCursor(Box& box) : box_(&box) {}

  auto& half(uint32_t ahead = 0) const { return box_->halves[(position_ + ahead) % Box::kHalves]; }
  bool is_mid_cell() const { return position_ % 2 != 0; }
  uint8_t lap() const { return static_cast<uint8_t>(position_ / Box::kHalves + 1); }
  void step(BoxStamp stamp) { position_ = stamp.shares_cell() ? position_ + 1 : (position_ | 1) + 1; }

  uint32_t& next_returned() {
    return box_->returned[std::exchange(returned_, static_cast<uint8_t>((returned_ + 1) % kBlocksPerBox))];
  }

  Box* box_ = nullptr;
  uint32_t position_ = 0;
  uint8_t returned_ = 0;
};

template <class Memory = NativeMemory, class Box = FastBox<Memory>>
class BoxWriter : public BoxCursor<Box> {
 public:
  BoxWriter() = default;
  // The message that tells the reader of the box publishes these stores.
  explicit BoxWriter(Box& box) : BoxCursor<Box>(box) {
    box.credit.store(0, std::memory_order_relaxed);
    for (auto& half : box.halves) half.stamp.store(0, std::memory_order_relaxed);
  }

  // Whether a message of so many bytes fits now, at data().
  [[gnu::always_inline]] bool reserve(size_t bytes) {
    if (this->is_mid_cell() && bytes > kHalfCellDataBytes) [[unlikely]]
      store(BoxStamp(BoxStamp::kFiller));
    return has_cells(1) || (refresh_credit() && has_cells(1));
  }

  [[gnu::always_inline]] void publish(BoxStamp stamp, size_t bytes, bool is_in_burst) {
    if (!is_in_burst || this->is_mid_cell() || bytes > kHalfCellDataBytes) return store(stamp);
    if (this->position_ % (2 * kPrefetchedCells) == 0) take_next_cells();
    this->half(1).stamp.store(static_cast<uint8_t>(this->lap() - 1), std::memory_order_relaxed);
    store(BoxStamp(stamp.bits() | BoxStamp::kSharesCell));
  }

  // True if the reader has taken anything since the last call.
  [[gnu::always_inline]] bool refresh_credit() {
    // Acquire: the reader has finished with the cells and their bodies. Pairs with BoxReader::pop.
    const uint32_t credit = this->box_->credit.load(std::memory_order_acquire);
    return std::exchange(credit_, credit) != credit;
  }

  // These go by the credit as last refreshed. A cell is free only once both halves are.
  uint32_t credit() const { return credit_; }
  // However long ago a message was written there.
  bool is_unread(uint32_t position) const { return position - credit_ < this->position_ - credit_; }
  bool has_cells(uint32_t count) const {
    return (this->position_ - (credit_ & ~1U)) / 2 + count <= Box::kHalves / 2;
  }

  // Call once for each message with a block that has been read, in order.
  uint32_t take_returned() { return this->next_returned(); }

  // All must have been read. The old reader may then see anything in the cells, but not without this change.
  static void end_lease(typename Box::Lease& lease) {
    lease.store(lease.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
    Memory::fence(std::memory_order_release);  // Pairs with BoxReader::peek.
  }

 private:
  static constexpr uint32_t kPrefetchedCells = 8;

  [[gnu::always_inline]] void take_next_cells() const {
    if (!has_cells(1 + kPrefetchedCells)) return;
    claim_lines(kPrefetchedCells,
                [this](size_t cell) { return this->half(2 * static_cast<uint32_t>(1 + cell)).data; });
  }

  [[gnu::always_inline]] void store(BoxStamp stamp) {
    // Release: the message, and the cleared flag beside it. Pairs with BoxReader::peek.
    this->half().stamp.store(stamp.bits() | this->lap(), std::memory_order_release);
    this->step(stamp);
  }

  uint32_t credit_ = 0;
};

template <class Memory = NativeMemory, class Box = FastBox<Memory>>
class BoxReader : public BoxCursor<Box> {
 public:
  BoxReader() = default;
  BoxReader(Box& box, const typename Box::Lease& lease, uint32_t our_lease)
      : BoxCursor<Box>(box), our_lease_(our_lease), lease_(&lease) {}

  bool is_ours() const { return lease_->load(std::memory_order_relaxed) == our_lease_; }

  // Whether there is a message at data(). If so, sets `stamp`.
  [[gnu::always_inline]] bool peek(BoxStamp& stamp) {
    for (;; pop(stamp)) {
      // Acquire: the message, or a later lease. Pairs with BoxWriter::store and end_lease.
      stamp = BoxStamp(this->half().stamp.load(std::memory_order_acquire));
      if (stamp.lap() != this->lap() || !is_ours()) return false;
      if (!stamp.is_filler()) [[likely]]
        return true;
    }
  }

  // The data of the message behind the one with this stamp, or null if there is none yet. Sets `next`.
  const std::byte* peek_behind(BoxStamp stamp, BoxStamp& next) const {
    BoxReader ahead = *this;
    ahead.step(stamp);
    next = BoxStamp(ahead.half().stamp.load(std::memory_order_acquire));  // Pairs with BoxWriter::store.
    return next.lap() == ahead.lap() && !next.is_filler() ? ahead.data() : nullptr;
  }

  // Before the pop of a message with a block.
  void give_back(uint32_t block) { this->next_returned() = block; }

  [[gnu::always_inline]] void pop(BoxStamp stamp) {
    constexpr uint32_t kCellsAhead = 4;
    if (stamp.shares_cell()) __builtin_prefetch(&this->half(2 * kCellsAhead));
    this->step(stamp);
    // Release: our reads of the message, and the returned block. Pairs with BoxWriter::refresh_credit.
    this->box_->credit.store(this->position_, std::memory_order_release);
  }

  // For a reader that is about to be busy with this message for a while.
  void prefetch_next() const { __builtin_prefetch(&this->half(2)); }

 private:
  uint32_t our_lease_ = 0;
  const typename Box::Lease* lease_ = nullptr;
};

}  // namespace sm_ll
