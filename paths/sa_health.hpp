// How well the SA has answered of late, and so how long to wait for it and when to ask again.
#pragma once

#include "paths/pacing.hpp"
#include "paths/sa.hpp"

namespace sm_ll::paths {

class SaHealth {
 public:
  static constexpr std::chrono::seconds kMinPatience{1};
  // Three times the queue at which OpenSM begins to drop queries. Until then silence may be mere load.
  static constexpr std::chrono::seconds kDownAfter{30};

  explicit SaHealth(Jitter& jitter) : jitter_(jitter) {}

  void on_query(const Query& query, Time now);
  // Any reply but "busy", in time or not.
  void on_answer(const Query& query, Time sent, Time now);
  // A query about paths got "busy", or is overdue.
  void on_failure(Time now);
  void on_new_sm();

  // After this a query is overdue. It grows while replies come late.
  Duration patience() const { return patience_; }
  bool in_trouble() const { return failures_ > 0; }
  Time paused_until(bool rank_waits) const { return rank_waits ? short_pause_until_ : pause_until_; }
  bool answered_query_sent_after(Time time) const { return last_answered_query_ > time; }

  // From when it counts as down, unless it answers first. kNever if it owes no answer.
  Time down_from() const { return down_from_; }
  // It has given no path yet, owes an answer, and is not yet down.
  bool may_be_slow(Time now) const { return !gives_paths_ && down_from_ != kNever && now < down_from_; }

 private:
  void end_pause();

  Jitter& jitter_;
  Duration patience_ = kMinPatience;
  unsigned failures_ = 0;  // rounds of busy or silent replies in a row
  Time pause_until_;
  Time short_pause_until_;
  Time last_answered_query_;
  Time down_from_ = kNever;
  bool gives_paths_ = false;
};

}  // namespace sm_ll::paths
