// Decides whose miss goes to the SA next, and bounds what one user can cause.
//
// Clients take turns. A query that finds a new path is free, since a fabric has only so many. Any other
// (no such port, a failure report) is charged to the user, whose clients wait when the allowance is spent.
#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>
#include <map>
#include <optional>

#include "paths/pacing.hpp"
#include "paths/record.hpp"

namespace sm_ll::paths {

struct Requester {
  uid_t user = 0;
  std::uint64_t client = 0;

  bool operator==(const Requester&) const = default;
  std::strong_ordering operator<=>(const Requester&) const = default;
};

class FairQueue {
 public:
  static constexpr std::chrono::milliseconds kChargePeriod{250};
  static constexpr int kFreeCharges = 32;
  static constexpr std::size_t kMaxRequestsOfUser = 32768;  // the full windows of 512 ranks

  struct Turn {
    Requester who;
    PathKey key;
  };

  // Counts a user's unanswered requests. False if there are too many.
  bool admit(uid_t user);
  void release(uid_t user) { --users_[user].unanswered; }
  void charge(uid_t user, Time now) { users_[user].allowance.use(now); }
  Time next_use(uid_t user) const;

  void push(const Requester& who, const PathKey& key) { lines_[who].push_back(key); }
  std::optional<Turn> pop(Time now);
  Time next_turn() const;

  // Forgets the turns that `keep` rejects, and the users who owe nothing.
  void prune(const std::function<bool(const Turn&)>& keep, Time now);

 private:
  struct User {
    Allowance allowance{kChargePeriod, kFreeCharges};
    std::size_t unanswered = 0;
  };
  using Lines = std::map<Requester, std::deque<PathKey>>;

  std::map<uid_t, User> users_;
  Lines lines_;
  Requester last_served_;
};

}  // namespace sm_ll::paths
