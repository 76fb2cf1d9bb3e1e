// The one wait loop: spin, then yield, then nap until a peer rings. It polls the node all along.
#pragma once

#include "channel/node.hpp"
#include "channel/progress/deadlock.hpp"

namespace sm_ll {

// The rest of the MPI library, which must keep moving while we wait.
class Outside {
 public:
  virtual void progress() = 0;
  // The same, and true if it seemed to move something. Slower.
  virtual bool progress_and_report() = 0;
  // Whether something may arrive that rings no doorbell.
  virtual bool has_other_transports() const = 0;

 protected:
  ~Outside() = default;
};

// Callers do not hold the node's lock.
class Waiter {
 public:
  Waiter(Node& node, Outside& outside) : node_(node), outside_(outside) {}

  template <class Done>
  [[gnu::always_inline]] void wait_until(Awaited awaited, Done&& done) {
    if (done()) return;
    count_call();
    Wait wait{awaited};
    while (!done()) {
      if (node_.poll() != 0) {
        wait.idle_polls = 0;
        wait.idle_since = {};
      } else if (++wait.idle_polls <= spin_limit_.load(std::memory_order_relaxed)) {
        relax_cpu();
      } else if (node_.is_oversubscribed() && wait.idle_polls <= kUntimedYields) {
        sched_yield();
      } else {
        rest(wait);
      }
      give_outside_its_turn(awaited == Awaited::unknown ? kPollsPerOutsideTurn : 1);
    }
    if (wait.is_noted_blocked) note_unblocked(node_.own_mailbox());
  }

  // The beginning of a wait for one message, which `take` gets past the receivers. False as soon as anything
  // else comes, or nothing has for a moment.
  template <class Take>
  [[gnu::always_inline]] bool try_take_soon(Take&& take) {
    for (uint32_t left = std::min(spin_limit_.load(std::memory_order_relaxed), kPollsPerOutsideTurn);;
         --left) {
      const Found found = node_.look_for(take);
      if (found == Found::wanted) return true;
      if (found == Found::other || left == 0) return false;
      relax_cpu();
    }
  }

  void count_call() { give_outside_its_turn(kPollsPerCall); }

  // For a call that may finish without waiting, in a loop that would then starve everything else.
  void take_turn() {
    node_.poll();
    count_call();
  }

  // Call after the node has joined.
  void start();

 private:
  // Counted across waits, so that a run of short ones cannot starve the rest of the library.
  static constexpr uint32_t kPollsPerOutsideTurn = 256;

  static constexpr uint32_t kPollsPerCall = 16;  // A program may compute for long between two calls.

  // After a switch, each page costs a miss in the TLB, and the clock has several.
  static constexpr uint32_t kUntimedYields = 8;

  struct Wait {
    Awaited awaited;
    uint32_t idle_polls = 0;
    bool is_noted_blocked = false;
    Clock::time_point idle_since{};
    Sleeper<> sleeper{};
  };

  void give_outside_its_turn(uint32_t polls) {
    polls += polls_.load(std::memory_order_relaxed);
    polls_.store(polls < kPollsPerOutsideTurn ? polls : 0, std::memory_order_relaxed);
    if (polls >= kPollsPerOutsideTurn) outside_.progress();
  }
  void rest(Wait& wait);
  void yield(Clock::time_point now);
  void nap(Wait& wait, Clock::duration idle);

  Node& node_;
  Outside& outside_;
  // Relaxed: threads share them only as hints.
  std::atomic<uint32_t> spin_limit_ = 0;
  std::atomic<uint32_t> polls_ = 0;
};

}  // namespace sm_ll
