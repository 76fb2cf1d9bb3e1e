#include "paths/port_cache.hpp"

namespace sm_ll::paths {
namespace {

constexpr std::chrono::milliseconds kExpiryPeriod{250};
constexpr std::chrono::seconds kWaitLimitWithoutAllowance{4};

// A failure report outlives its reporter's patience. It then takes turns as a user of its own, so that
// reports cannot get round the allowance.
constexpr Requester kLateReports{.user = static_cast<uid_t>(-1)};

}  // namespace

PortCache::PortCache(TableWriter& writer, SaLink& link, Answer answer, std::uint64_t seed)
    : writer_(writer), link_(link), answer_(std::move(answer)), jitter_(seed) {}

void PortCache::on_request(const Requester& who, const Message& request, Time now) {
  const bool report = request.verb == Verb::kReportFailure;
  ++(report ? counters_.failure_reports : counters_.requests);
  const auto answer_now = [&](Verb verb) {
    if (verb == Verb::kUnavailable) ++counters_.unanswered;
    answer_(who, Message(verb, request.key()));
  };

  // Behind a router any GID has a path, so there would be no end to what a user could have cached.
  if (!port_.active || request.destination.prefix != port_.gid.prefix) return answer_now(Verb::kUnavailable);
  const std::optional<std::uint16_t> pkey = port_.own_pkey(request.pkey);
  if (!pkey) return answer_now(Verb::kNoPath);

  const PathKey key{port_.gid, request.destination, *pkey};
  const bool cached = !writer_.table().find(key).empty();
  if (report) {
    subscription_.check_soon(now);  // a restart that nobody announced would explain it
  } else if (cached) {
    return answer_now(Verb::kPublished);
  } else if (const auto known = no_path_until_.find(key);
             known != no_path_until_.end() && now < known->second) {
    return answer_now(Verb::kNoPath);
  }
  if (!turns_.admit(who.user)) return answer_now(Verb::kUnavailable);

  Job& job = job_for(key)->second;
  job.asked_for = true;
  job.waiters.push_back({who, request.pkey, now});
  ++waiters_;
  if (report && cached) {
    job.reported = true;
    outdate(key);
  }
  if (!job.query) turns_.push(who, key);
  next_expiry_ = std::min(next_expiry_, now + kExpiryPeriod);
}

PortCache::Jobs::iterator PortCache::job_for(const PathKey& key) {
  const auto [job, is_new] = jobs_.try_emplace(key);
  if (is_new) choice_.add_waiting(key.pkey);
  return job;
}

void PortCache::schedule(Jobs::iterator job, Time due) {
  schedule_.erase({job->second.due, job->first});
  job->second.due = due;
  if (due != kNever) schedule_.emplace(due, job->first);
}

// After a query that settled nothing.
void PortCache::requeue(Jobs::iterator job, Time now) {
  Job& state = job->second;
  state.query.reset();
  for (const Waiter& waiter : state.waiters) turns_.push(waiter.who, job->first);
  if (state.refresh && state.reported) {
    turns_.push(kLateReports, job->first);
  } else if (state.refresh) {
    if (state.due == kNever) schedule(job, now);
  } else if (state.waiters.empty()) {
    finish(job, Verb::kUnavailable);
  }
}

PortCache::Jobs::iterator PortCache::finish(Jobs::iterator job, Verb verb) {
  for (const Waiter& waiter : job->second.waiters) answer(job->first, waiter, verb);
  schedule(job, kNever);
  choice_.remove_waiting(job->first.pkey);
  return jobs_.erase(job);
}

void PortCache::answer(const PathKey& key, const Waiter& waiter, Verb verb) {
  if (verb == Verb::kUnavailable) ++counters_.unanswered;
  --waiters_;
  turns_.release(waiter.who.user);
  answer_(waiter.who, Message(verb, {key.source, key.destination, waiter.pkey}));
}

// A rank waits for a slow SA, but not for one that rdma_cm may reach where we cannot.
Duration PortCache::wait_limit(const Waiter& waiter, Time now) const {
  if (sa_is_down(now)) return kExpiryPeriod;  // enough to find that it is back
  const bool allowance_spent = turns_.next_use(waiter.who.user) > now;
  return (allowance_spent ? kWaitLimitWithoutAllowance : kAnswerLimit) - kExpiryPeriod;
}

void PortCache::expire_waiters(Time now) {
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    Job& state = job->second;
    std::erase_if(state.waiters, [&](const Waiter& waiter) {
      const bool expired = now - waiter.since >= wait_limit(waiter, now);
      if (expired) answer(job->first, waiter, Verb::kUnavailable);
      return expired;
    });
    if (state.waiters.empty() && state.reported && !state.refresh) {
      state.refresh = true;
      turns_.push(kLateReports, job->first);
    }
    const bool abandoned = state.waiters.empty() && !state.refresh && !state.query;
    job = abandoned ? finish(job, Verb::kUnavailable) : std::next(job);
  }
  turns_.prune(
      [&](const FairQueue::Turn& turn) {
        const auto job = jobs_.find(turn.key);
        if (job == jobs_.end()) return false;
        return turn.who == kLateReports || std::ranges::contains(job->second.waiters, turn.who, &Waiter::who);
      },
      now);
  std::erase_if(no_path_until_, [&](const auto& entry) { return entry.second <= now; });
  next_expiry_ = waiters_ > 0 ? now + kExpiryPeriod : kNever;
}

Time PortCache::advance(Time now) {
  expire_flights(now);
  if (next_expiry_ <= now) expire_waiters(now);

  Time next = next_expiry_;
  if (port_.active) {
    if (subscription_.due() <= now) send(subscription_.next(port_.gid), now);
    while (next_query_allowed(now) <= now && send_next_path_query(now)) {
    }
    const Time work = std::min(turns_.next_turn(), schedule_.empty() ? kNever : schedule_.begin()->first);
    next = std::min({next, subscription_.due(), std::max(work, next_query_allowed(now))});
  }
  for (const auto& [id, flight] : flights_) next = std::min(next, flight.deadline);
  return sa_is_down(now) ? next : std::min(next, health_.down_from());
}

PortStatus PortCache::status() const {
  return {.gid = port_.gid,
          .lid = port_.lid,
          .sm_lid = port_.sm_lid,
          .lmc = port_.lmc,
          .active = port_.active,
          .subscribed = port_.active && subscription_.complete(),
          .pending = jobs_.size(),
          .counters = counters_};
}

}  // namespace sm_ll::paths
