// Answers for this rank when it is asked what it is doing, and announces a deadlock once that is proved.
//
// A rank is stuck if it has one thread in MPI, waits for a rank of this node, has no work under way (nothing
// that waits for room or under the limit on unexpected data, no non-blocking collective), and nobody has rung
// its doorbell for a while. One in MPI_Finalize is stuck under the same conditions.
#pragma once

#include <list>
#include <thread>

#include "channel/progress/node_status.hpp"
#include "channel/progress/waiter.hpp"

namespace sm_ll::mca {

class Informant final : public WaitObserver {
 public:
  // The node has joined. There is one at a time.
  Informant(Node& node, const Waiter& waiter);
  Informant(const Informant&) = delete;
  Informant& operator=(const Informant&) = delete;
  ~Informant();

  void before_nap(const void* wait, const WaitSubject& subject) override;
  void after_wait(const void* wait) override;

  // The lane's: lines on what is not matched, each after a newline. It is called with the lock held.
  // Without the lane messages travel unseen, and no deadlock is proved.
  std::string (*describe_unmatched)() = nullptr;

 private:
  struct LongWait {
    const void* key;
    std::thread::id thread;
    Clock::time_point since;
    uint32_t question;  // The last that its thread has answered.
    WaitSubject subject{};
    std::string call = "an MPI call";
  };

  static int on_progress();

  // The caller of these holds the lock.
  bool is_at_rest() const;
  void follow_finalize();
  void set_stuck_note(uint64_t note);
  void answer();
  std::string describe(const LongWait& wait) const;
  std::string look_for_deadlock();

  static Informant* instance_;
  Node& node_;
  const Waiter& waiter_;
  NodeStatus status_;
  std::atomic<uint32_t> answered_ = 0;  // Relaxed: a hint outside the lock.
  std::list<LongWait> waits_;           // Oldest first.
  uint64_t stuck_note_ = 0;
  Clock::time_point stuck_since_;
  Clock::time_point finalizing_since_;
  uint32_t armed_bell_ = 0;  // In MPI_Finalize.
  Clock::time_point armed_since_;
  std::optional<uint32_t> own_question_;
  Clock::time_point next_look_;
};

}  // namespace sm_ll::mca
