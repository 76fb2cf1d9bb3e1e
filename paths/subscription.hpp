// Keeps a port subscribed to the traps for ports that come and go.
//
// The subscription doubles as the subnet manager's identity: one that has restarted, or has taken over,
// does not know it. So one query shows both that traps still flow and that the SM is the same.
#pragma once

#include "paths/pacing.hpp"
#include "paths/sa.hpp"

namespace sm_ll::paths {

class Subscription {
 public:
  // A check is three packets: query, reply and acknowledgement.
  static constexpr std::chrono::minutes kCheckPeriod{15};

  explicit Subscription(Jitter& jitter) : jitter_(jitter) {}

  bool complete() const { return step_ == Step::kSubscribed; }

  // Path queries wait for the first attempt, so that no trap falls between a record and the subscription.
  bool holds_queries() const { return !complete() && failures_ == 0; }

  void start_over(Time when);
  void check_soon(Time now);

  // When next() has a query; never while one is out.
  Time due() const { return asking_ ? kNever : due_; }
  Query next(const Gid& port);

  // True if the answer shows that the SM has forgotten us.
  bool on_answer(Reply::Status status, Time now);
  // The SA is busy, or the query is overdue.
  void on_failure(Time now);

 private:
  enum class Step : std::uint8_t { kArrivals, kDepartures, kSubscribed };

  Jitter& jitter_;
  Allowance early_checks_{std::chrono::seconds(5), 4};
  Step step_ = Step::kArrivals;
  Time due_ = kNever;
  unsigned failures_ = 0;
  bool asking_ = false;
};

}  // namespace sm_ll::paths
