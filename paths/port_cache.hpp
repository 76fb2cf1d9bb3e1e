// The policy for one local port: what to ask the SA, when, and what to believe.
// It does no I/O and reads no clock, so tests and benchmarks run it on simulated time.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "paths/fair_queue.hpp"
#include "paths/protocol.hpp"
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
  static constexpr std::chrono::seconds kMinPatience{1};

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

 private:
  struct Waiter {
    Requester who;
    std::uint16_t pkey;  // as the client spelt it
    Time deadline;
  };

  // A pair that must be fetched.
  struct Job {
    std::vector<Waiter> waiters;
    std::optional<uid_t> payer;  // whose turn sent the query
    Time due = kNever;           // its place in schedule_
    bool refresh = false;        // goes on though nobody waits
    bool asked_for = false;      // else worth a table's reply, but not a query of its own
    bool reported = false;
    bool in_flight = false;
    bool outdated = false;  // invalidated while in flight
  };
  using Jobs = std::map<PathKey, Job>;

  struct Flight {
    Query query;
    Time sent;
    Time deadline;
  };

  // port_cache.cpp: requests, and the jobs that they make.
  Jobs::iterator job_for(const PathKey& key);
  void schedule(Jobs::iterator job, Time due);
  void requeue(Jobs::iterator job, Time now);
  Jobs::iterator finish(Jobs::iterator job, Verb verb);
  void answer(const PathKey& key, const Waiter& waiter, Verb verb);
  void expire_waiters(Time now);

  // port_cache_queries.cpp: the talk with the SA.
  void send(const Query& query, Time now);
  Time next_query_allowed() const;
  bool send_next_path_query(Time now);
  void note_sa_health(const Reply& reply, Time now);
  void on_pair_reply(const PathKey& key, const Reply& reply, Time now);
  void on_table_reply(const PathKey& asked, const Reply& reply);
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
  TableChoice choice_;

  Jobs jobs_;
  FairQueue turns_;                              // jobs that someone waits for
  std::set<std::pair<Time, PathKey>> schedule_;  // refreshes
  std::size_t waiters_ = 0;
  Time next_expiry_ = kNever;

  std::map<PathKey, Time> no_path_until_;
  std::set<PathKey> departed_;  // asked for, then gone from the fabric: fetched again when they return

  std::map<QueryId, Flight> flights_;
  std::optional<std::set<Gid>> outdated_in_table_;  // set while a table is in flight
  bool fetched_unsubscribed_ = false;
  Allowance queries_{kQueryPeriod, kQueryBurst};
  Duration patience_ = kMinPatience;  // for a reply; it grows while replies come late
  unsigned failures_ = 0;             // rounds of busy or silent replies in a row
  Time pause_until_;
  Time short_pause_until_;  // holds instead while a rank waits
};

}  // namespace sm_ll::paths
