#include "paths/fair_queue.hpp"

namespace sm_ll::paths {
namespace {
Requester last_client_of(uid_t user) { return {user, UINT64_MAX}; }
}  // namespace

bool FairQueue::admit(uid_t user) {
  std::size_t& unanswered = users_[user].unanswered;
  if (unanswered == kMaxRequestsOfUser) return false;
  ++unanswered;
  return true;
}

Time FairQueue::next_use(uid_t user) const {
  const auto found = users_.find(user);
  return found == users_.end() ? Time() : found->second.allowance.next_use();
}

Time FairQueue::next_turn() const {
  Time earliest = kNever;
  for (auto line = lines_.begin(); line != lines_.end();
       line = lines_.upper_bound(last_client_of(line->first.user))) {
    earliest = std::min(earliest, next_use(line->first.user));
  }
  return earliest;
}

std::optional<FairQueue::Turn> FairQueue::pop(Time now) {
  if (next_turn() > now) return {};
  for (Requester after = last_served_;;) {
    auto line = lines_.upper_bound(after);
    if (line == lines_.end()) line = lines_.begin();
    if (next_use(line->first.user) > now) {
      after = last_client_of(line->first.user);
      continue;
    }
    const Turn turn{line->first, line->second.front()};
    line->second.pop_front();
    if (line->second.empty()) lines_.erase(line);
    last_served_ = turn.who;
    return turn;
  }
}

void FairQueue::prune(const std::function<bool(const Turn&)>& keep, Time now) {
  for (auto line = lines_.begin(); line != lines_.end();) {
    std::erase_if(line->second, [&](const PathKey& key) { return !keep({line->first, key}); });
    line = line->second.empty() ? lines_.erase(line) : std::next(line);
  }
  std::erase_if(users_, [&](const auto& user) {
    return user.second.unanswered == 0 && user.second.allowance.untouched(now);
  });
}

}  // namespace sm_ll::paths
