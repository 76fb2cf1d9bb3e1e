#include "channel/progress/waiter.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>

namespace sm_ll {
namespace {

long futex(Doorbell<>& bell, int operation, uint32_t value, const timespec* timeout) {
  return syscall(SYS_futex, &bell.word, operation, value, timeout, nullptr, 0);
}

}  // namespace

void Mailbox::wake() noexcept { futex(bell, FUTEX_WAKE, INT_MAX, nullptr); }

void Waiter::start(WaitObserver* observer) {
  observer_ = observer;
  spin_limit_.store(node_.plan().spins ? tuning::kSpinsWhenAlone : 0, std::memory_order_relaxed);
}

void Waiter::time_waits() {
  waited_ = std::make_unique<std::atomic<Clock::rep>[]>(node_.endpoints().size() + 1);
}

std::vector<Clock::duration> Waiter::waited() const {
  std::vector<Clock::duration> times;
  for (const auto& ticks : std::span(waited_.get(), node_.endpoints().size() + 1))
    times.emplace_back(ticks.load(std::memory_order_relaxed));
  return times;
}

void Waiter::begin_timing(Wait& wait) {
  wait.needs_end = true;
  wait.timed_since = Clock::now();
}

void Waiter::end(const Wait& wait) {
  if (wait.is_noted_blocked) note_unblocked(node_.own_mailbox());
  if (wait.has_napped && observer_ != nullptr) observer_->after_wait(&wait);
  if (wait.timed_since == Clock::time_point{}) return;
  const size_t whom = std::min(static_cast<size_t>(wait.awaited), node_.endpoints().size());
  waited_[whom].fetch_add((Clock::now() - wait.timed_since).count(), std::memory_order_relaxed);
}

void Waiter::wait_for_room(Endpoint& to, size_t pieces, size_t piece_bytes) {
  const auto is_over = [&] {
    const std::lock_guard guard(node_.lock());
    return to.is_backlogged || node_.is_polling() || node_.sender().has_room(to, pieces, piece_bytes, true);
  };
  if (!node_.plan().spins) {
    if (pieces > 1 || piece_bytes > node_.plan().max_bytes_worth_a_yield) return;
    sched_yield();
  }
  const auto deadline = Clock::now() + node_.plan().patience_for_room * static_cast<int>(1 + pieces / 2);
  do {
    node_.poll();
    if (is_over()) return;
  } while (Clock::now() < deadline);
  const std::lock_guard guard(node_.lock());
  to.is_away = true;
}

void Waiter::rest(Wait& wait, const WaitSubject& subject) {
  if (subject.kind != WaitSubject::Kind::unnamed) wait.awaited = subject.awaited;
  const Clock::time_point now = Clock::now();
  if (wait.idle_since == Clock::time_point{}) wait.idle_since = now;
  const Clock::duration idle = now - wait.idle_since;
  if (idle < tuning::kIdleBeforeNap) {
    yield(now);
  } else {
    nap(wait, subject, idle);
  }
  if (idle >= tuning::kIdleBeforeNap / 2 && outside_.progress_and_report()) {
    wait.idle_since = Clock::now() - tuning::kIdleBeforeNap / 2;
  }
}

void Waiter::yield(Clock::time_point now) {
  sched_yield();
  if (!node_.plan().spins) return;
  const Clock::duration took = Clock::now() - now;
  const uint32_t spins = took < tuning::kYieldThatSwitched     ? tuning::kSpinsWhenAlone
                         : took < tuning::kYieldThatLostASlice ? tuning::kSpinsBesideWaiters
                                                               : tuning::kSpinsBesideWorker;
  spin_limit_.store(spins, std::memory_order_relaxed);
}

void Waiter::nap(Wait& wait, const WaitSubject& subject, Clock::duration idle) {
  // Our other threads and the rest of the library end waits without ringing.
  const bool is_unheard = node_.lock().is_enabled() || wait.awaited == Awaited::unknown;
  const bool must_look_often = is_unheard || node_.has_other_jobs() || outside_.has_other_transports();
  const Clock::duration longest =
      must_look_often ? Clock::duration(tuning::kLongestNapBesideOthers) : tuning::kLongestNap;
  Mailbox& own = node_.own_mailbox();
  count_unlocked(node_.counters().naps);
  wait.needs_end = wait.has_napped = true;
  wait.sleeper.nap(own.bell, [&](uint32_t armed, bool is_settled) {
    if (is_settled && !is_unheard) {
      note_blocked(own, armed, wait.awaited);
      wait.is_noted_blocked = true;
    }
    if (observer_ != nullptr) observer_->before_nap(&wait, subject);
    const std::chrono::nanoseconds length =
        is_settled ? std::min(idle / tuning::kIdlePerNap, longest) : tuning::kUnsettledNap;
    const timespec timeout{0, length.count()};
    futex(own.bell, FUTEX_WAIT, armed, &timeout);
  });
}

}  // namespace sm_ll
