// Runs the shipped structures on Relacy's atomics, and can weaken any one of their orderings.
// Include it last: Relacy's header redefines common words.
#pragma once

#include <array>
#include <atomic>
#include <cstring>
#include <source_location>
#include <sstream>

#include <relacy/relacy.hpp>

#undef memory_order_relaxed
#undef memory_order_acquire
#undef memory_order_release
#undef memory_order_acq_rel
#undef memory_order_seq_cst
#undef new
#undef delete

namespace sm_ll::model {

// One line of the shipped code that asks for more than a relaxed ordering.
struct Site {
  const char* file = "";
  uint32_t line = 0;
  std::memory_order order = std::memory_order_relaxed;

  bool is(const std::source_location& where) const {
    return line == where.line() && std::strcmp(file, where.file_name()) == 0;
  }
};

// Of fixed size, because Relacy takes any allocation during a run for a leak.
struct Orderings {
  std::array<Site, 64> seen{};
  size_t seen_count = 0;
  Site weakened;  // With the ordering to use instead.

  rl::memory_order apply(std::memory_order order, const std::source_location& where) {
    if (order == std::memory_order_relaxed) return rl::mo_relaxed;
    size_t index = 0;
    while (index < seen_count && !seen.at(index).is(where)) ++index;
    if (index == seen_count) seen.at(seen_count++) = {where.file_name(), where.line(), order};
    if (weakened.is(where)) order = weakened.order;
    return order == std::memory_order_relaxed   ? rl::mo_relaxed
           : order == std::memory_order_acquire ? rl::mo_acquire
           : order == std::memory_order_release ? rl::mo_release
                                                : rl::mo_acq_rel;
  }
};

inline Orderings orderings;

struct CheckedMemory {
  template <class T>
  class Atomic {
   public:
    using Where = std::source_location;

    Atomic() { word_.store(0, rl::mo_relaxed, RL_INFO); }

    T load(std::memory_order order, Where where = Where::current()) const {
      return static_cast<T>(word_.load(orderings.apply(order, where), RL_INFO));
    }

    // Relacy lets stores take effect in the order it runs them, which hardware does only if one happens
    // before the other. The plain variable turns two unordered stores into a reported race.
    void store(T value, std::memory_order order, Where where = Where::current()) {
      last_store_(RL_INFO) = 0;
      word_.store(static_cast<uint64_t>(value), orderings.apply(order, where), RL_INFO);
    }

    T exchange(T value, std::memory_order order, Where where = Where::current()) {
      return static_cast<T>(
          word_.exchange(static_cast<uint64_t>(value), orderings.apply(order, where), RL_INFO));
    }

    T fetch_or(T value, std::memory_order order, Where where = Where::current()) {
      return static_cast<T>(word_.fetch_or(value, orderings.apply(order, where), RL_INFO));
    }

    bool compare_exchange_strong(T& expected, T value, std::memory_order order,
                                 Where where = Where::current()) {
      auto word = static_cast<uint64_t>(expected);
      const bool swapped = word_.compare_exchange_strong(word, static_cast<uint64_t>(value),
                                                         orderings.apply(order, where), RL_INFO);
      expected = static_cast<T>(word);
      return swapped;
    }

   private:
    rl::atomic<uint64_t> word_;
    rl::var<int> last_store_;
  };

  static void fence(std::memory_order order, std::source_location where = std::source_location::current()) {
    const rl::memory_order applied = orderings.apply(order, where);
    if (applied != rl::mo_relaxed) rl::atomic_thread_fence(applied, RL_INFO);
  }

  static void compiler_fence() {
  }  // Relacy keeps program order, and reorders only what stores become visible.
};

template <class Scenario>
bool holds(unsigned iterations) {
  std::ostringstream quiet;
  quiet.setstate(std::ios::badbit);
  rl::test_params parameters;
  parameters.iteration_count = iterations;
  parameters.output_stream = parameters.progress_stream = &quiet;
  return rl::simulate<Scenario>(parameters);
}

}  // namespace sm_ll::model
