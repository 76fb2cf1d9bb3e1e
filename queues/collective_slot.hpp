// One writer, many readers: the unit of a collective in shared memory.
//
// | Field  | Writer     | Reader                            | Line                           |
// |--------|------------|-----------------------------------|--------------------------------|
// | slot   | its owner  | up to 32 ranks, polling           | its own                        |
// | acks   | one reader | one writer, when it needs a slot  | the reader's, for 8 writers    |
#pragma once

#include "queues/memory.hpp"

namespace sm_ll {

// A rank has one slot for each bit of a word.
inline constexpr size_t kCollectiveSlots = 64;

template <class Memory = NativeMemory>
struct alignas(kCacheLine) CollectiveSlot {
  static constexpr size_t kInlineBytes = 40;
  std::byte data[kInlineBytes];
  uint64_t header;  // The algorithm's.
  uint32_t bytes;
  uint16_t first_unit;                               // Of a body that does not fit here.
  bool is_handed_back;                               // By its only reader, who may then write to the body.
  typename Memory::template Atomic<uint64_t> stamp;  // Names the communicator, the call and the step.

  // Release: the contents. Pairs with shows.
  void publish(uint64_t its_stamp) { stamp.store(its_stamp, std::memory_order_release); }
  bool shows(uint64_t wanted) const {
    return stamp.load(std::memory_order_acquire) == wanted;  // Pairs with publish.
  }
};

// What one reader has read of one writer's slots: a slot's bit flips with each use, so slots may be read in
// any order.
template <class Memory = NativeMemory>
class SlotAcks {
 public:
  void flip(size_t slot) {
    const uint64_t flipped = word_.load(std::memory_order_relaxed) ^ uint64_t { 1 } << slot;
    word_.store(flipped, std::memory_order_release);  // Our reads of the slot. Pairs with bits.
  }
  uint64_t bits() const { return word_.load(std::memory_order_acquire); }  // Pairs with flip.

 private:
  typename Memory::template Atomic<uint64_t> word_;
};

}  // namespace sm_ll
