#include "paths/subscription.hpp"

namespace sm_ll::paths {

void Subscription::start_over(Time when) {
  step_ = Step::kArrivals;
  due_ = when;
  failures_ = 0;
  asking_ = false;
}

void Subscription::check_soon(Time now) {
  const Time soon = std::max(now, early_checks_.next_use());
  if (due_ <= soon) return;
  due_ = soon;
  early_checks_.use(now);
}

Query Subscription::next(const Gid& port) {
  asking_ = true;
  due_ = kNever;  // check_soon() lowers it again if this query may come too early to tell
  if (complete()) return {Query::Kind::kCheckSubscription, {port, {}}};
  return {Query::Kind::kSubscribe, {port, {}}, step_ == Step::kArrivals ? kTrapInService : kTrapOutOfService};
}

bool Subscription::on_answer(Reply::Status status, Time now) {
  asking_ = false;
  if (complete() && status == Reply::Status::kNoRecords) return true;

  Duration pause = kCheckPeriod + jitter_.up_to(kCheckPeriod / 3);
  if (status == Reply::Status::kOk) {
    step_ = step_ == Step::kArrivals ? Step::kDepartures : Step::kSubscribed;
    if (complete()) {
      failures_ = 0;
    } else {
      pause = {};
    }
  } else {
    ++failures_;
  }
  due_ = std::min(due_, now + pause);
  return false;
}

void Subscription::on_failure(Time now) {
  asking_ = false;
  due_ = std::min(due_, now + jitter_.backoff(++failures_, 2 * kCheckPeriod));
}

}  // namespace sm_ll::paths
