// The policy for one local port: what to ask the SA, when, and what to believe.
// It does no I/O and reads no clock, so tests and benchmarks run it on simulated time.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "paths/fair_queue.hpp"
#include "paths/protocol.hpp"
#include "paths/sa_health.hpp"
#include "paths/status.hpp"
#include "paths/subscription.hpp"
#include "paths/table_choice.hpp"
#include "paths/table_writer.hpp"

namespace sm_ll::paths {

class PortCache {
 public:
  using Answer = std::function<void(const Requester&, const Message&)>;

  static constexpr std::size_t kMaxInFlight = 4;
  static constexpr std::chrono::microseconds kQueryPeriod{500};
  static constexpr int kQueryBurst = 64;

  // `answer` is called once for each request, and must not call back.
  PortCache(TableWriter& writer, SaLink& link, Answer answer, std::uint64_t seed);

  // Events. Call advance() after any batch of them.
  void on_request(const Requester& who, const Message& request, Time now);
  void on_reply(const Reply& reply, Time now);
  void on_notice(const Notice& notice, Time now);
  void on_port_state(const PortState& state, Time now);
  void on_new_sm(Time now);

  // Does what is due, and says when to call again.
  Time advance(Time now);

  const PortState& port() const { return port_; }
  PortStatus status() const;
  bool sa_is_down(Time now) const { return health_.down_from() <= now; }

 private:
  struct Waiter {
    Requester who;
    std::uint16_t pkey;  // as the client spelt it
    Time since;
  };

  // A pair that must be fetched.
  struct Job {
    std::vector<Waiter> waiters;
    std::optional<QueryId> query;  // in flight, and not overdue
    Time due = kNever;             // its place in schedule_
    bool refresh = false;          // goes on though nobody waits
    bool asked_for = false;        // else worth a table's reply, but not a query of its own
    bool reported = false;
  };
  using Jobs = std::map<PathKey, Job>;

  // A query with no reply yet. Once it is overdue, work goes on as if it were lost, but its reply still
  // counts.
  struct Flight {
    Query query;
    Time sent;
    Time deadline;  // of being overdue, and then of being forgotten
    bool overdue = false;
    std::optional<uid_t> payer;  // whose turn sent it
    std::set<Gid> outdated;      // destinations that have changed since
  };

  // port_cache.cpp: requests, and the jobs that they make.
  Jobs::iterator job_for(const PathKey& key);
  void schedule(Jobs::iterator job, Time due);
  void requeue(Jobs::iterator job, Time now);
  Jobs::iterator finish(Jobs::iterator job, Verb verb);
  void answer(const PathKey& key, const Waiter& waiter, Verb verb);
  Duration wait_limit(const Waiter& waiter, Time now) const;
  void expire_waiters(Time now);

  // port_cache_queries.cpp: the talk with the SA.
  QueryId send(const Query& query, Time now, std::optional<uid_t> payer = {});
  Time next_query_allowed(Time now) const;
  bool expects_table() const;
  bool send_next_path_query(Time now);
  void expire_flights(Time now);
  void on_failure(QueryId id, const Query& query, Time now);
  void on_subscription_reply(Reply::Status status, Time now);
  void on_pair_reply(const Flight& flight, const Reply& reply, Time now);
  void on_table_reply(const Flight& flight, const Reply& reply);
  void forget_flights(bool about_paths);
  Verb publish(const PathKey& key, std::span<const PathRecord> paths, bool asked_for);

  // port_cache_events.cpp: what makes records stale.
  void outdate(const PathKey& key);
  void refresh(const PathKey& key, Time due);
  void refresh_all(Time due, const std::optional<PathKey>& fresh = {});
  void withdraw(const PathKey& key);
  void drop_foreign_pairs(const PortState& next);
  std::vector<PathKey> cached_keys() const;
  Time jittered(Time now);

  TableWriter& writer_;
  SaLink& link_;
  Answer answer_;
  Jitter jitter_;
  PortState port_;
  Counters counters_;
  Subscription subscription_{jitter_};
  SaHealth health_{jitter_};
  TableChoice choice_;

  Jobs jobs_;
  FairQueue turns_;                              // jobs that someone waits for
  std::set<std::pair<Time, PathKey>> schedule_;  // refreshes
  std::size_t waiters_ = 0;
  Time next_expiry_ = kNever;

  std::map<PathKey, Time> no_path_until_;
  std::set<PathKey> departed_;  // asked for, then gone from the fabric: fetched again when they return

  std::map<QueryId, Flight> flights_;
  bool fetched_unsubscribed_ = false;
  Allowance queries_{kQueryPeriod, kQueryBurst};
};

}  // namespace sm_ll::paths
