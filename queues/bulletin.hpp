// One writer, many readers: the unit of a collective. A rank has a few shelves of notices and lends each to
// one communicator at a time, without asking anyone. Readers find the shelf by its tenant.
//
// | Field   | Writer      | Reader                           | Line                 |
// |---------|-------------|----------------------------------|----------------------|
// | tenant  | shelf owner | readers, cached                  | the directory's      |
// | notice  | shelf owner | readers, polling                 | its own              |
// | receipt | one reader  | shelf owner, when it needs space | shared by few others |
#pragma once

#include <span>

#include "queues/memory.hpp"

namespace sm_ll {

template <class Memory = NativeMemory>
struct alignas(kCacheLine) Notice {
  static constexpr size_t kDataBytes = 40;
  std::byte data[kDataBytes];  // First, so that it is aligned for any element type.
  uint32_t bytes;
  uint16_t spill_line;
  bool is_handed_back;  // By its only reader, who may then write to the data.
  uint64_t ticket;      // What a reader writes on its receipt. Rises with every notice of one writer.
  typename Memory::template Atomic<uint64_t> step;

  // Release: the contents, and the tenant stored before them. Pairs with Tenancy::shows.
  void publish(uint64_t published_step) { step.store(published_step, std::memory_order_release); }
};

// Which communicator a shelf serves. Steps of different communicators can be equal, so a reader believes a
// notice only if the tenant was the same before and after it looked.
template <class Memory = NativeMemory>
class Tenancy {
 public:
  static constexpr int kLeaseBits = 16;

  // Every notice must have been read. Keys have at most 48 bits and are never 0, nor are steps.
  void lend(uint64_t key, std::span<Notice<Memory>> used) {
    for (Notice<Memory>& notice : used) notice.step.store(0, std::memory_order_relaxed);
    const uint64_t lease = (word_.load(std::memory_order_relaxed) + 1) & ((1U << kLeaseBits) - 1);
    // Release: the cleared steps. Pairs with the first load in shows.
    word_.store(key << kLeaseBits | lease, std::memory_order_release);
  }

  bool shows(uint64_t key, const Notice<Memory>& notice, uint64_t step) const {
    const uint64_t before = word_.load(std::memory_order_acquire);  // Pairs with lend.
    return before >> kLeaseBits == key &&
           notice.step.load(std::memory_order_acquire) == step &&  // Pairs with Notice::publish.
           word_.load(std::memory_order_relaxed) == before;
  }

 private:
  typename Memory::template Atomic<uint64_t> word_;
};

template <class Memory = NativeMemory>
class Receipt {
 public:
  // Release: our reads of the notice. Pairs with last_signed.
  void sign(uint64_t ticket) { word_.store(ticket, std::memory_order_release); }
  uint64_t last_signed() const { return word_.load(std::memory_order_acquire); }  // Pairs with sign.

 private:
  typename Memory::template Atomic<uint64_t> word_;
};

}  // namespace sm_ll
