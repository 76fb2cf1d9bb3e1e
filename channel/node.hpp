// One rank's end of its node. It only puts the parts together.
#pragma once

#include "channel/bootstrap/home_segment.hpp"
#include "channel/bootstrap/other_jobs.hpp"
#include "channel/progress/engine.hpp"
#include "channel/transport/backlog.hpp"

namespace sm_ll {

class Node final : public ProgressEngine, private Handler {
 public:
  // Completes the record with the token, the pid and the CPUs.
  Node(const ModexRecord& record, NodeSettings settings, Counters& counters);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const ModexRecord& record() const { return record_; }
  // Before the record is handed out.
  void set_wishes(bool lane, bool collectives) {
    record_.wants_lane = lane;
    record_.wants_collectives = collectives;
  }

  // All of the job's ranks on the node call this once, with the same records.
  void join(std::span<const ModexRecord> ranks);
  bool has_joined() const { return home_ != nullptr; }

  // These need no lock: they do not change after join.
  const Plan& plan() const { return home_->plan(); }
  bool is_oversubscribed() const { return plan().inputs.is_oversubscribed; }
  uint32_t local_rank() const { return home_->self(); }
  std::span<Endpoint> endpoints() { return endpoints_; }
  Endpoint& self() { return endpoints_[local_rank()]; }
  Mailbox& own_mailbox() const { return *own_mailbox_; }
  Counters& counters() { return counters_; }
  // The part of a rank's share that coll_sm lays out. It starts zeroed, and may be empty.
  std::span<std::byte> collective_area(uint32_t rank) const {
    return {home_->at(plan().collective_area_at(rank)), plan().collective_bytes};
  }
  bool has_other_jobs() const { return other_jobs_->is_in_use(); }

  // For these the caller holds the lock.
  Sender& sender() { return *sender_; }  // To the ranks of this job.
  Backlog& backlog() { return backlog_; }
  void expect_other_jobs() { other_jobs_->start(); }
  Endpoint& peer_of_other_job(const ModexRecord& record) { return other_jobs_->endpoint(record); }

 private:
  void receive(Endpoint& from, const Message& message) override;

  std::unique_ptr<SegmentView> home_;
  std::optional<Sender> sender_;
  std::vector<Endpoint> endpoints_;
  Counters& counters_;
  Backlog backlog_;
  NodeSettings settings_;
  ModexRecord record_;
  Handoff handoff_;
  std::optional<OtherJobs> other_jobs_;
};

}  // namespace sm_ll
