// The one wait loop: spin, then yield, then nap until a peer rings. It polls the node all along.
#pragma once

#include "channel/node.hpp"
#include "channel/plan/tuning.hpp"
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

// What a wait is for, as a user would put it.
struct WaitSubject {
  enum class Kind : uint8_t { unnamed, receive, send, collective };

  Kind kind = Kind::unnamed;
  Awaited awaited = Awaited::unknown;  // Now. A collective's changes while it waits.
  const void* communicator = nullptr;
  int peer = 0;
  int tag = 0;
  size_t alternatives = 0;  // Other requests that would end the wait too.
};

// Follows the waits that last long enough to nap. `wait` only tells them apart.
class WaitObserver {
 public:
  virtual void before_nap(const void* wait, const WaitSubject& subject) = 0;
  virtual void after_wait(const void* wait) = 0;

 protected:
  ~WaitObserver() = default;
};

// Callers do not hold the node's lock.
class Waiter {
 public:
  Waiter(Node& node, Outside& outside) : node_(node), outside_(outside) {}

  // `describe` gives the WaitSubject. It is called only once spinning has not helped.
  template <class Done, class Describe = WaitSubject (*)()>
  [[gnu::always_inline]] void wait_until(Awaited awaited, Done&& done, Describe describe = unnamed) {
    if (done()) return;
    count_call();
    Wait wait{awaited};
    if (waited_) [[unlikely]]
      begin_timing(wait);
    while (!done()) {
      const uint32_t spin_limit = spin_limit_.load(std::memory_order_relaxed);
      const bool may_spin = wait.idle_polls < spin_limit;
      if ((may_spin ? node_.poll() : node_.poll_everywhere()) + poll_hook() != 0) {
        wait.idle_polls = 0;
        wait.idle_since = {};
        give_outside_its_turn(1);
        continue;
      }
      ++wait.idle_polls;
      if (may_spin) {
        relax_cpu();
      } else if (spin_limit == 0 && wait.idle_polls <= tuning::kUntimedYields) {
        sched_yield();
      } else {
        rest(wait, describe());
      }
      // What we wait for may itself be waiting for the rest of the library.
      const bool is_slow = wait.idle_polls > tuning::kPollsAlone || !may_spin;
      give_outside_its_turn(awaited == Awaited::unknown ? tuning::kPollsPerOutsideTurn
                            : is_slow                   ? tuning::kPollsPerOutsideTurn / 4
                                                        : 1);
    }
    if (wait.needs_end) [[unlikely]]
      end(wait);
  }

  // The beginning of a wait for one message, which `take` gets past the handlers. False as soon as anything
  // else comes, or nothing has for a moment. The caller holds the lock alone.
  template <class Take>
  [[gnu::always_inline]] bool try_take_soon(Take&& take) {
    if (also_poll.load(std::memory_order_relaxed) != nullptr) return false;
    for (uint32_t left = std::min(spin_limit_.load(std::memory_order_relaxed), tuning::kPollsAlone);;
         --left) {
      const Found found = node_.look_for(take);
      if (found == Found::wanted) return true;
      if (found == Found::other || left == 0) return false;
      relax_cpu();
    }
  }

  // For a send that finds no room: a peer that is in MPI returns some sooner than a slower path would get
  // there. It polls meanwhile, since that peer may be waiting for us in the same way.
  void wait_for_room(Endpoint& to, size_t pieces, size_t piece_bytes);

  void count_call() { give_outside_its_turn(tuning::kPollsPerCall); }

  // For a call that may finish without waiting, in a loop that would then starve everything else.
  void take_turn() {
    node_.poll();
    count_call();
  }

  // Set while the layer above has work that every wait must advance. It returns how much it moved.
  // Relaxed: a thread that misses a change sees it in its next poll.
  std::atomic<int (*)()> also_poll = nullptr;

  // Call after the node has joined.
  void start(WaitObserver* observer = nullptr);

  // From now on, adds up how long waits take. Call before any other thread waits.
  void time_waits();
  // By the local rank that was awaited, and last for anyone else.
  std::vector<Clock::duration> waited() const;

 private:
  struct Wait {
    Awaited awaited;
    uint32_t idle_polls = 0;
    bool needs_end = false;
    bool has_napped = false;
    bool is_noted_blocked = false;
    Clock::time_point timed_since{};
    Clock::time_point idle_since{};
    Sleeper<> sleeper{};
  };

  static WaitSubject unnamed() { return {}; }

  int poll_hook() const {
    const auto hook = also_poll.load(std::memory_order_relaxed);
    return hook != nullptr ? hook() : 0;
  }

  void give_outside_its_turn(uint32_t polls) {
    polls += polls_.load(std::memory_order_relaxed);
    polls_.store(polls < tuning::kPollsPerOutsideTurn ? polls : 0, std::memory_order_relaxed);
    if (polls >= tuning::kPollsPerOutsideTurn) outside_.progress();
  }
  static void begin_timing(Wait& wait);
  void end(const Wait& wait);
  void rest(Wait& wait, const WaitSubject& subject);
  void yield(Clock::time_point now);
  void nap(Wait& wait, const WaitSubject& subject, Clock::duration idle);

  Node& node_;
  Outside& outside_;
  WaitObserver* observer_ = nullptr;
  std::unique_ptr<std::atomic<Clock::rep>[]> waited_;  // Relaxed: only sums.
  // Relaxed: threads share them only as hints.
  std::atomic<uint32_t> spin_limit_ = 0;
  std::atomic<uint32_t> polls_ = 0;
};

}  // namespace sm_ll
