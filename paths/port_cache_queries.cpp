// PortCache's talk with the SA: which query goes next, and what a reply settles.
#include "paths/port_cache.hpp"

namespace sm_ll::paths {
namespace {

using Kind = Query::Kind;
using Status = Reply::Status;

// Single queries wait this long for a table, however slow the SA is.
constexpr std::chrono::seconds kTablePatience{1};
// The SA serves queries roughly in order. A table is lost once a query this much younger has been answered.
constexpr std::chrono::seconds kTableOvertaken{4};
constexpr std::chrono::seconds kNoPathLifetime{1};  // long enough to merge the misses of one job's ranks

// ibsim ends a cut table with a record whose GIDs are right and whose rest is noise.
bool usable(const PathRecord& record) {
  constexpr unsigned kFirstMulticastLid = 0xc000;
  return record.dlid() != 0 && record.dlid() < kFirstMulticastLid && record.slid() != 0 &&
         record.mtu_code() >= 1 && record.mtu_code() <= 5 && record.reversible();
}

// A reply's records by pair, without those that do not belong to the query.
std::map<Gid, std::vector<PathRecord>> by_destination(const Reply& reply, const PathKey& asked) {
  std::map<Gid, std::vector<PathRecord>> pairs;
  for (const PathRecord& record : reply.records) {
    if (record.source != asked.source || partition_of(record.pkey()) != partition_of(asked.pkey)) continue;
    if (!usable(record)) continue;
    std::vector<PathRecord>& paths = pairs[record.destination];
    if (paths.size() < kMaxPathsOfPair) paths.push_back(record);
  }
  return pairs;
}

}  // namespace

QueryId PortCache::send(const Query& query, Time now, std::optional<uid_t> payer) {
  ++(query.kind == Kind::kSubscribe           ? counters_.subscriptions
     : query.kind == Kind::kCheckSubscription ? counters_.sm_checks
     : query.kind == Kind::kTable             ? counters_.table_queries
                                              : counters_.path_queries);
  queries_.use(now);
  health_.on_query(query, now);
  const Duration patience = query.kind == Kind::kTable ? kTablePatience : health_.patience();
  const QueryId id = link_.send(query);
  flights_[id] = {.query = query, .sent = now, .deadline = now + patience, .payer = payer};
  return id;
}

Time PortCache::next_query_allowed(Time now) const {
  if (subscription_.holds_queries()) return kNever;
  // What is fetched with no subscription is fetched twice, so a refresh waits for a slow one.
  if (waiters_ == 0 && !subscription_.complete() && health_.may_be_slow(now)) return kNever;
  std::size_t room = health_.in_trouble() ? 1 : kMaxInFlight;
  for (const auto& [id, flight] : flights_) {
    if (flight.overdue || !flight.query.about_paths()) continue;
    if (flight.query.kind == Kind::kTable || --room == 0) return kNever;
  }
  return std::max(queries_.next_use(), health_.paused_until(waiters_ > 0));
}

// A second table would only lengthen the queue that holds up the first.
bool PortCache::expects_table() const {
  return std::ranges::any_of(flights_, [&](const auto& entry) {
    const Flight& flight = entry.second;
    return flight.query.kind == Kind::kTable &&
           !health_.answered_query_sent_after(flight.sent + kTableOvertaken);
  });
}

// False if nothing is due.
bool PortCache::send_next_path_query(Time now) {
  const std::optional<FairQueue::Turn> turn = turns_.pop(now);
  if (!turn && (schedule_.empty() || schedule_.begin()->first > now)) return false;
  const auto job = jobs_.find(turn ? turn->key : schedule_.begin()->second);
  if (job == jobs_.end()) return true;  // another client's turn has settled it
  const PathKey key = job->first;
  Job& state = job->second;
  if (state.query) {
    if (!turn) schedule(job, kNever);
    return true;
  }

  fetched_unsubscribed_ |= !subscription_.complete();
  const bool table_is_better = choice_.table_is_better(port_, key.pkey, now);
  // An SA in trouble is tried with a small query first.
  if (table_is_better && !health_.in_trouble() && !expects_table()) {
    if (turn) turns_.push(turn->who, key);
    choice_.table_sent(key.pkey);
    send({Kind::kTable, {key.source, {}, key.pkey}}, now);
  } else if (state.asked_for || table_is_better) {
    schedule(job, kNever);
    std::optional<uid_t> payer = turn ? std::optional(turn->who.user) : std::nullopt;
    if (state.reported && payer) turns_.charge(*std::exchange(payer, {}), now);
    state.query = send({port_.lmc == 0 ? Kind::kPath : Kind::kPair, key}, now, payer);
  } else {
    writer_.erase(key);  // if a rank does use it, it will ask
    finish(job, Verb::kUnavailable);
  }
  return true;
}

// The replies to forgotten queries match nothing.
void PortCache::forget_flights(bool about_paths) {
  std::erase_if(flights_,
                [&](const auto& flight) { return flight.second.query.about_paths() == about_paths; });
}

void PortCache::expire_flights(Time now) {
  for (auto& [id, flight] : flights_) {
    if (flight.overdue || flight.deadline > now) continue;
    flight.overdue = true;
    flight.deadline = flight.sent + kMaxReplyTime;
    ++counters_.timeouts;
    on_failure(id, flight.query, now);
  }
  std::erase_if(flights_, [&](const auto& flight) { return flight.second.deadline <= now; });
}

void PortCache::on_failure(QueryId id, const Query& query, Time now) {
  if (!query.about_paths()) return subscription_.on_failure(now);
  health_.on_failure(now);
  const auto job = jobs_.find(query.key);
  if (job != jobs_.end() && job->second.query == id) requeue(job, now);
}

void PortCache::on_reply(const Reply& reply, Time now) {
  const auto entry = flights_.extract(reply.id);
  const bool late = !entry || entry.mapped().overdue;
  if (reply.status == Status::kBusy) ++counters_.busy_replies;
  if (reply.status == Status::kSilent && !late) ++counters_.timeouts;
  if (reply.status != Status::kSilent && late) ++counters_.stale_replies;
  if (!entry) return;
  const Flight& flight = entry.mapped();
  if (reply.worth_retrying()) {
    if (!late) on_failure(reply.id, flight.query, now);
    return;
  }

  const bool was_in_trouble = health_.in_trouble();
  health_.on_answer(flight.query, flight.sent, now);
  if (!flight.query.about_paths()) return on_subscription_reply(reply.status, now);
  if (was_in_trouble && !late) subscription_.check_soon(now);  // it may be back from a restart
  return flight.query.kind == Kind::kTable ? on_table_reply(flight, reply)
                                           : on_pair_reply(flight, reply, now);
}

void PortCache::on_subscription_reply(Status status, Time now) {
  forget_flights(false);  // other tries of the same step
  if (subscription_.on_answer(status, now)) {
    on_new_sm(now);
  } else if (subscription_.complete() && std::exchange(fetched_unsubscribed_, false)) {
    refresh_all(jittered(now));  // traps may have been missed
  }
}

void PortCache::on_pair_reply(const Flight& flight, const Reply& reply, Time now) {
  const PathKey& key = flight.query.key;
  auto job = jobs_.find(key);
  if (!flight.outdated.empty()) {
    if (!flight.overdue) ++counters_.stale_replies;
    if (job != jobs_.end() && job->second.query == reply.id) requeue(job, now);
    return;
  }
  if (job == jobs_.end()) {
    if (!writer_.table().find(key).empty()) return;  // another reply came first
    job = job_for(key);                              // the ranks have given up, but the next ones need not
    job->second.asked_for = true;
  }
  const Job& state = job->second;

  const std::vector<PathRecord> paths = by_destination(reply, key)[key.destination];
  if (paths.empty()) {
    if (flight.payer) turns_.charge(*flight.payer, now);
    const bool no_path = reply.status == Status::kNoRecords;
    if (no_path) no_path_until_[key] = now + kNoPathLifetime;
    if (state.refresh && state.asked_for) departed_.insert(key);
    withdraw(key);
    finish(job, no_path ? Verb::kNoPath : Verb::kUnavailable);
    return;
  }

  const bool changed_unannounced =
      state.reported && paths != writer_.table().expand(writer_.table().find(key));
  if (!state.reported) choice_.fetched_singly(key.pkey, now);
  const Verb verb = publish(key, paths, state.asked_for);
  if (verb != Verb::kPublished && flight.payer) turns_.charge(*flight.payer, now);
  finish(job, verb);
  if (changed_unannounced) refresh_all(jittered(now), key);  // what changed one record may have changed more
}

void PortCache::on_table_reply(const Flight& flight, const Reply& reply) {
  const PathKey& asked = flight.query.key;
  choice_.table_answered(asked.pkey);
  for (const auto& [destination, paths] : by_destination(reply, asked)) {
    // The reply may be cut anywhere: a pair that is short of paths, or absent, gets a query of its own.
    if (paths.size() < TableChoice::paths_of_pair(port_.lmc) || flight.outdated.contains(destination))
      continue;
    const PathKey key{asked.source, destination, asked.pkey};
    const auto job = jobs_.find(key);
    if (job != jobs_.end() && job->second.reported && job->second.query) continue;  // that reply is compared
    const Verb verb = publish(key, paths, job != jobs_.end() && job->second.asked_for);
    if (job != jobs_.end()) finish(job, verb);
  }
}

Verb PortCache::publish(const PathKey& key, std::span<const PathRecord> paths, bool asked_for) {
  for (const PathRecord& path : paths) choice_.saw_lid(path.dlid());
  asked_for |= departed_.erase(key) > 0;
  const PairTraits traits{.either_membership = !port_.holds(key.pkey ^ kFullMember), .asked_for = asked_for};
  return writer_.publish(key, paths, traits) ? Verb::kPublished : Verb::kUnavailable;
}

}  // namespace sm_ll::paths
