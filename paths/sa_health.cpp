#include "paths/sa_health.hpp"

namespace sm_ll::paths {
namespace {

constexpr std::chrono::seconds kMaxPatience{8};
constexpr std::chrono::seconds kMaxPause{30};
constexpr std::chrono::seconds kMaxPauseWithWaiters{2};

}  // namespace

void SaHealth::on_query(const Query& query, Time now) {
  // An SA that gives paths is not down for ignoring subscriptions.
  if (query.about_paths() || !gives_paths_) down_from_ = std::min(down_from_, now + kDownAfter);
}

void SaHealth::on_answer(const Query& query, Time sent, Time now) {
  const Duration took = now - sent;
  if (took > patience_) patience_ = std::min<Duration>(2 * took, kMaxPatience);
  if (took < patience_ / 4) patience_ = std::max<Duration>(patience_ / 2, kMinPatience);
  last_answered_query_ = std::max(last_answered_query_, sent);
  down_from_ = kNever;
  gives_paths_ |= query.about_paths();
  if (query.about_paths()) end_pause();
}

void SaHealth::on_failure(Time now) {
  if (now < short_pause_until_) return;  // queries that fail together count once
  ++failures_;
  pause_until_ = now + jitter_.backoff(failures_, kMaxPause);
  short_pause_until_ = std::min(pause_until_, now + jitter_.backoff(failures_, kMaxPauseWithWaiters));
}

void SaHealth::on_new_sm() {
  end_pause();
  down_from_ = kNever;
  gives_paths_ = false;
}

void SaHealth::end_pause() {
  failures_ = 0;
  pause_until_ = short_pause_until_ = {};
}

}  // namespace sm_ll::paths
