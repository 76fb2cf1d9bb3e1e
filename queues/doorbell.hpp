// How a rank that naps is woken, at the cost of one cached load per message for its peers.
//
// A sender publishes and then looks at the bell; a sleeper arms the bell and then looks for messages.
// That needs a full fence on both sides, and on the sender's it would cost a cache miss per message. So the
// sender has only a compiler fence, and the sleeper's first nap after arming is a short one: by its end, the
// store of any sender that saw the bell unarmed has left that core. Only later naps may be long.
//
// The word counts rings in its upper bits; bit 0 says "armed". It carries no data, so all is relaxed.
#pragma once

#include "queues/memory.hpp"

namespace sm_ll {

template <class Memory = NativeMemory>
struct Doorbell {
  typename Memory::template Atomic<uint32_t> word;

  // Returns the value to sleep on, which the word keeps until someone rings.
  uint32_t arm() { return word.fetch_or(1, std::memory_order_relaxed) | 1; }

  bool is_still(uint32_t armed) const { return word.load(std::memory_order_relaxed) == armed; }

  // Call after publishing. True if the caller must now wake those who sleep on the word.
  bool ring() {
    Memory::compiler_fence();
    uint32_t seen = word.load(std::memory_order_relaxed);
    return (seen & 1) != 0 && word.compare_exchange_strong(seen, seen + 1, std::memory_order_relaxed);
  }
};

// One thread's naps during one wait.
template <class Memory = NativeMemory>
class Sleeper {
 public:
  // Call between two looks for work. `sleep(value, settled)` returns at once if the bell's word differs
  // from `value`; unless `settled`, it must also return soon by itself. True if nobody rang meanwhile.
  template <class Sleep>
  bool nap(Doorbell<Memory>& bell, Sleep&& sleep) {
    const bool settled = armed_ != 0 && bell.is_still(armed_);
    if (!settled) armed_ = bell.arm();
    sleep(armed_, settled);
    return bell.is_still(armed_);
  }

 private:
  uint32_t armed_ = 0;
};

}  // namespace sm_ll
