// PortCache's talk with the SA: which query goes next, and what a reply settles.
#include "paths/port_cache.hpp"

namespace sm_ll::paths {
namespace {

using Kind = Query::Kind;
using Status = Reply::Status;

constexpr std::chrono::seconds kMaxPatience{8};
constexpr std::chrono::seconds kMaxPause{30};
constexpr std::chrono::seconds kMaxPauseWithWaiters{2};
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

void PortCache::send(const Query& query, Time now) {
  ++(query.kind == Kind::kSubscribe           ? counters_.subscriptions
     : query.kind == Kind::kCheckSubscription ? counters_.sm_checks
     : query.kind == Kind::kTable             ? counters_.table_queries
                                              : counters_.path_queries);
  queries_.use(now);
  flights_[link_.send(query)] = {query, now, now + patience_ * (query.kind == Kind::kTable ? 2 : 1)};
}

Time PortCache::next_query_allowed() const {
  const auto path_flights =
      std::ranges::count_if(flights_, [](const auto& flight) { return flight.second.query.about_paths(); });
  const std::size_t window = failures_ > 0 ? 1 : kMaxInFlight;
  if (subscription_.holds_queries() || outdated_in_table_ ||
      static_cast<std::size_t>(path_flights) >= window) {
    return kNever;
  }
  return std::max(queries_.next_use(), waiters_ > 0 ? short_pause_until_ : pause_until_);
}

// False if nothing is due.
bool PortCache::send_next_path_query(Time now) {
  const std::optional<FairQueue::Turn> turn = turns_.pop(now);
  if (!turn && (schedule_.empty() || schedule_.begin()->first > now)) return false;
  const auto job = jobs_.find(turn ? turn->key : schedule_.begin()->second);
  if (job == jobs_.end()) return true;  // another client's turn has settled it
  const PathKey key = job->first;
  Job& state = job->second;
  if (state.in_flight) {
    if (!turn) schedule(job, kNever);
    return true;
  }

  fetched_unsubscribed_ |= !subscription_.complete();
  const bool table_is_cheaper = choice_.table_is_cheaper(key.pkey, port_.lmc, now);
  if (table_is_cheaper && failures_ == 0) {  // an SA in trouble is tried with a small query first
    if (turn) turns_.push(turn->who, key);
    outdated_in_table_.emplace();
    send({Kind::kTable, {key.source, {}, key.pkey}}, now);
  } else if (state.asked_for || table_is_cheaper) {
    schedule(job, kNever);
    state.in_flight = true;
    state.payer = turn ? std::optional(turn->who.user) : std::nullopt;
    if (state.reported && state.payer) turns_.charge(*std::exchange(state.payer, {}), now);
    send({port_.lmc == 0 ? Kind::kPath : Kind::kPair, key}, now);
  } else {
    writer_.erase(key);  // if a rank does use it, it will ask
    finish(job, Verb::kUnavailable);
  }
  return true;
}

void PortCache::on_reply(const Reply& reply, Time now) {
  const auto flight = flights_.extract(reply.id);
  if (!flight) {
    if (reply.status == Status::kSilent) return;
    ++counters_.stale_replies;
    patience_ = std::min<Duration>(2 * patience_, kMaxPatience);
    return;
  }
  if (now - flight.mapped().sent < patience_ / 4) patience_ = std::max<Duration>(patience_ / 2, kMinPatience);
  if (reply.status == Status::kBusy) ++counters_.busy_replies;
  if (reply.status == Status::kSilent) ++counters_.timeouts;

  const Query& query = flight.mapped().query;
  if (query.about_paths()) {
    note_sa_health(reply, now);
    return query.kind == Kind::kTable ? on_table_reply(query.key, reply)
                                      : on_pair_reply(query.key, reply, now);
  }
  if (subscription_.on_reply(reply, now)) {
    on_new_sm(now);
  } else if (subscription_.complete() && std::exchange(fetched_unsubscribed_, false)) {
    refresh_all(jittered(now));  // traps may have been missed
  }
}

void PortCache::note_sa_health(const Reply& reply, Time now) {
  if (!reply.worth_retrying()) {
    if (std::exchange(failures_, 0) > 0) subscription_.check_soon(now);  // it may be back from a restart
    pause_until_ = short_pause_until_ = {};
  } else if (now >= short_pause_until_) {  // queries that fail together count once
    ++failures_;
    pause_until_ = now + jitter_.backoff(failures_, kMaxPause);
    short_pause_until_ = std::min(pause_until_, now + jitter_.backoff(failures_, kMaxPauseWithWaiters));
  }
}

void PortCache::on_pair_reply(const PathKey& key, const Reply& reply, Time now) {
  const auto job = jobs_.find(key);
  const Job& state = job->second;
  if (state.outdated) ++counters_.stale_replies;
  if (state.outdated || reply.worth_retrying()) return requeue(job, now);

  const std::vector<PathRecord> paths = by_destination(reply, key)[key.destination];
  if (paths.empty()) {
    if (state.payer) turns_.charge(*state.payer, now);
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
  if (verb != Verb::kPublished && state.payer) turns_.charge(*state.payer, now);
  finish(job, verb);
  if (changed_unannounced) refresh_all(jittered(now), key);  // what changed one record may have changed more
}

void PortCache::on_table_reply(const PathKey& asked, const Reply& reply) {
  const std::set<Gid> outdated = *std::exchange(outdated_in_table_, {});
  choice_.table_ended(asked.pkey, reply.worth_retrying());
  for (const auto& [destination, paths] : by_destination(reply, asked)) {
    // The reply may be cut anywhere: a pair that is short of paths, or absent, gets a query of its own.
    if (paths.size() < TableChoice::paths_of_pair(port_.lmc) || outdated.contains(destination)) continue;
    const PathKey key{asked.source, destination, asked.pkey};
    const auto job = jobs_.find(key);
    if (job != jobs_.end() && job->second.in_flight) continue;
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
