#include "pml_sm/unexpected_limit.hpp"

#include <algorithm>

#include "channel/progress/deadlock.hpp"

namespace sm_ll::lane {
namespace {

constexpr size_t kGrowth = 4;
// A longer gap between polls was spent computing, which is not being stuck.
constexpr Clock::duration kLongestCountedGap = 100ms;

}  // namespace

void UnexpectedLimit::hold(Unexpected& message) {
  if (held_back_.empty()) last_look_ = Clock::now();
  message.held_back = held_back_.insert(held_back_.end(), &message);
  node_.schedule(*this);
}

void UnexpectedLimit::release(Unexpected& message) {
  if (held_back_.front() == &message) stalled_ = {};
  held_back_.erase(*message.held_back);
  message.held_back.reset();
}

int UnexpectedLimit::run() {
  if (held_back_.empty()) return 0;
  node_.schedule(*this);
  if (is_congested_) {
    if (!has_stalled() && !is_deadlocked()) return 0;
    limit_ = std::max(limit_, bytes_ / 2) * kGrowth;
    ++node_.counters().ceiling_raises;
    set_congested(false);
  }
  Unexpected& message = *held_back_.front();
  release(message);
  fetch_(message);
  return 1;
}

void UnexpectedLimit::set_congested(bool is_congested) {
  is_congested_ = is_congested;
  node_.own_mailbox().congested.store(is_congested ? 1 : 0, std::memory_order_relaxed);
}

bool UnexpectedLimit::has_stalled() {
  const Clock::time_point now = Clock::now();
  stalled_ += std::min(now - std::exchange(last_look_, now), kLongestCountedGap);
  return stalled_ >= stall_;
}

bool UnexpectedLimit::is_deadlocked() const {
  if (!is_noted_blocked(node_.own_mailbox())) return false;
  const std::vector<bool> involved = find_deadlock(node_.home());
  return !involved.empty() && std::ranges::any_of(held_back_, [&](const Unexpected* message) {
    return involved[*message->peer->local_rank];
  });
}

}  // namespace sm_ll::lane
