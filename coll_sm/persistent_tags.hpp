// Gives each of a communicator's persistent collectives a tag of its own, the same on all ranks.
//
// Ranks free their requests at different times. So each time the tags have run out, the ranks tell one
// another which they still hold, and the next round leaves those out.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_set>
#include <vector>

#include "coll_sm/team.hpp"

namespace sm_ll::coll {

class PersistentTags {
 public:
  // Collective. Gives an index for Team::next_persistent_call, or nothing on any rank if all are held.
  std::optional<uint64_t> take(const Team& team);
  // Any thread may call it.
  void give_back(uint64_t index);

 private:
  bool find_next(uint64_t tags);
  bool begin_round(const Team& team);

  uint64_t next_ = 0;
  std::vector<uint64_t> left_out_;  // A bit for each tag; empty in the first round.
  std::mutex mutex_;
  std::unordered_set<uint64_t> held_;  // Under the mutex.
};

}  // namespace sm_ll::coll
