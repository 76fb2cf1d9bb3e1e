// What makes a PortCache's records stale. They stay in the table until they are replaced.
#include "paths/port_cache.hpp"

namespace sm_ll::paths {

// Every node hears of a change at once. Spread them out in proportion to their number.
Time PortCache::jittered(Time now) {
  constexpr std::chrono::microseconds kPerNode{500};
  const auto nodes = static_cast<int>(choice_.fabric_lids() >> port_.lmc);
  return now + jitter_.up_to(std::min<Duration>(kPerNode * nodes, std::chrono::seconds(1)));
}

void PortCache::on_notice(const Notice& notice, Time now) {
  if (notice.trap != kTrapInService && notice.trap != kTrapOutOfService) return;
  ++counters_.traps;
  for (const std::uint16_t pkey : port_.pkeys) {
    if (partition_of(pkey) == 0) continue;
    const PathKey key{port_.gid, notice.gid, pkey};
    outdate(key);
    if (notice.trap == kTrapOutOfService) {
      withdraw(key);
    } else if (departed_.contains(key) || !writer_.table().find(key).empty()) {
      refresh(key, jittered(now));
    }
  }
}

void PortCache::on_port_state(const PortState& state, Time now) {
  if (state == port_) return;
  drop_foreign_pairs(state);
  port_ = state;
  choice_.saw_lid(std::max(port_.lid, port_.sm_lid));
  on_new_sm(now);  // whatever changed, the subscription's address or its holder may have too
}

void PortCache::on_new_sm(Time now) {
  forget_flights(false);
  health_.on_new_sm();
  fetched_unsubscribed_ = false;
  const Time due = jittered(now);
  subscription_.start_over(due);
  refresh_all(due);
}

// No answer that is already on its way may be believed for this pair.
void PortCache::outdate(const PathKey& key) {
  no_path_until_.erase(key);
  for (auto& [id, flight] : flights_) {
    const PathKey& asked = flight.query.key;
    const bool table = flight.query.kind == Query::Kind::kTable;
    if (table ? asked.pkey == key.pkey : asked == key) flight.outdated.insert(key.destination);
  }
}

void PortCache::refresh(const PathKey& key, Time due) {
  const auto job = job_for(key);
  job->second.refresh = true;
  job->second.reported = false;  // a change is no surprise now
  job->second.asked_for |= departed_.contains(key) || writer_.traits(writer_.table().find(key)).asked_for;
  schedule(job, std::min(due, job->second.due));
}

void PortCache::refresh_all(Time due, const std::optional<PathKey>& fresh) {
  forget_flights(true);
  no_path_until_.clear();
  choice_.forget_tables();
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    const auto current = job++;
    if (current->second.query) requeue(current, due);
  }

  std::vector<PathKey> keys = cached_keys();
  keys.insert(keys.end(), departed_.begin(), departed_.end());
  if (!keys.empty()) ++counters_.full_refreshes;
  for (const PathKey& key : keys) {
    if (key != fresh) refresh(key, due);
  }
}

void PortCache::withdraw(const PathKey& key) {
  if (writer_.traits(writer_.table().find(key)).asked_for) departed_.insert(key);
  writer_.erase(key);
}

// Drops the pairs that the port's new GID or P_Key table gives no meaning, or another one.
void PortCache::drop_foreign_pairs(const PortState& next) {
  const auto foreign = [&](const PathKey& key) {
    const unsigned other = key.pkey ^ kFullMember;
    return key.source != next.gid || !next.holds(key.pkey) || next.holds(other) != port_.holds(other);
  };
  for (const PathKey& key : cached_keys()) {
    if (foreign(key)) writer_.erase(key);
  }
  std::erase_if(departed_, foreign);
  for (auto job = jobs_.begin(); job != jobs_.end();) {
    job = foreign(job->first) ? finish(job, Verb::kUnavailable) : std::next(job);
  }
}

std::vector<PathKey> PortCache::cached_keys() const {
  std::vector<PathKey> keys;
  writer_.table().for_each_pair([&](Table::Paths paths) {
    const PathKey key = writer_.table().key_of(paths.front());
    if (key.source == port_.gid) keys.push_back(key);
  });
  return keys;
}

}  // namespace sm_ll::paths
