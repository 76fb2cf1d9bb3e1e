// Processes of other jobs on this node: spawned, or met through connect and accept.
//
// Everyone on a list must have mapped every fragment on it, so they cannot use the job's own segment. A
// rank that sends to another job opens a segment with one pool, its own, and a list per receiver. Nobody has
// to agree on anything. Open MPI tells a transport nothing of a disconnect, so the sender closes the segment
// once all its fragments have been home for a moment, and opens another if it is needed again.
#pragma once

#include <list>
#include <map>

#include "channel/bootstrap/handoff.hpp"
#include "channel/progress/engine.hpp"

namespace sm_ll {

// The caller holds the node's lock, unless a function says otherwise.
class OtherJobs final : private ProgressCallback {
 public:
  OtherJobs(ProgressEngine& engine, const ModexRecord& own_record, Handoff& handoff, const Plan& home_plan,
            Counters& counters)
      : engine_(engine),
        own_record_(own_record),
        handoff_(handoff),
        home_plan_(home_plan),
        counters_(counters) {}
  OtherJobs(const OtherJobs&) = delete;
  OtherJobs& operator=(const OtherJobs&) = delete;
  ~OtherJobs();

  // From now on, every poll looks for their segments and messages.
  void start();
  // Needs no lock. Relaxed: it only shortens naps.
  bool is_in_use() const { return is_in_use_.load(std::memory_order_relaxed); }

  Endpoint& endpoint(const ModexRecord& record);

  // Gives the endpoint a sender, unless that must be tried again later.
  void connect(Endpoint& to);

 private:
  struct Outgoing {
    Outgoing(const Plan& plan, uint32_t its_job, Counters& counters);

    SegmentView view;
    Sender sender{view};
    uint32_t job;
    std::vector<Endpoint*> receivers;
  };

  struct Incoming {
    Incoming(ReceivedInvitation received, const Plan& plan, Endpoint& from, Counters& counters);

    SegmentView view;
    Receiver receiver;
  };

  int run() override;
  static void close(Outgoing& outgoing);
  void look_after_segments();

  ProgressEngine& engine_;
  const ModexRecord& own_record_;
  Handoff& handoff_;
  const Plan& home_plan_;
  Counters& counters_;
  std::atomic<bool> is_in_use_ = false;
  std::map<Token, Endpoint> endpoints_;
  std::list<Outgoing> outgoing_;
  std::list<Incoming> incoming_;
  Clock::time_point next_look_;
  Clock::time_point next_sweep_;
};

}  // namespace sm_ll
