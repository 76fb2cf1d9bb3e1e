// Decides when one GetTable is better than a Get for each miss.
//
// Nobody knows how long a burst will last. Fetching the table once the burst's Gets, made and waiting,
// cost as much as the table is never worse than twice the best choice.
#pragma once

#include <algorithm>
#include <map>

#include "paths/sa.hpp"

namespace sm_ll::paths {

// The packets of one GetTable, both ways: the query, RMPP segments of 200 bytes, and acknowledgements of
// the first segment, the last, and each window of 64.
constexpr std::size_t table_packets(std::size_t records) {
  const std::size_t segments = std::max<std::size_t>(1, (records * sizeof(PathRecord) + 199) / 200);
  return 1 + segments + 1 + (segments + 62) / 64;
}

class TableChoice {
 public:
  // A node cannot see how large its fabric is, but LIDs are handed out from the bottom.
  void saw_lid(std::size_t lid) { highest_lid_ = std::max(highest_lid_, lid); }
  std::size_t fabric_lids() const { return highest_lid_; }

  void add_waiting(std::uint16_t pkey) { ++partitions_[pkey].waiting; }
  void remove_waiting(std::uint16_t pkey) { --partitions_[pkey].waiting; }

  void fetched_singly(std::uint16_t pkey, Time now) {
    Partition& partition = partitions_[pkey];
    partition.burst = partition.burst_at(now) + 1;
    partition.last_fetch = now;
  }

  bool table_is_better(const PortState& port, std::uint16_t pkey, Time now) {
    const unsigned lmc = port.lmc;
    const Partition& partition = partitions_[pkey];
    const std::size_t misses = partition.waiting + partition.burst_at(now);
    const std::size_t get_packets = lmc == 0 ? 2 : table_packets(paths_of_pair(lmc));
    const std::size_t records = (highest_lid_ >> lmc) * paths_of_pair(lmc);
    return partition.tries_left > 0 && misses >= kMinBurst &&
           misses * get_packets >= table_packets(records) && has_all_peers(port, pkey);
  }

  void table_sent(std::uint16_t pkey) { --partitions_[pkey].tries_left; }
  // What a table left out, a second one would leave out too.
  void table_answered(std::uint16_t pkey) { partitions_[pkey].tries_left = 0; }

  void forget_tables() {
    for (auto& [pkey, partition] : partitions_) partition = {.waiting = partition.waiting, .last_fetch = {}};
  }

  static unsigned paths_of_pair(unsigned lmc) { return std::min(1U << (2 * lmc), kMaxPathsOfPair); }

 private:
  static constexpr std::size_t kMinBurst = 32;  // below it the estimate of the fabric means little
  static constexpr std::chrono::seconds kBurstGap{5};

  // For a table, OpenSM logs an error for each port that shares another partition with ours but not this
  // one. A table with no P_Key would be quiet, but it misses the QoS rules that match by P_Key.
  static bool has_all_peers(const PortState& port, std::uint16_t pkey) {
    return pkey == kDefaultPkey || std::ranges::all_of(port.pkeys, [&](std::uint16_t held) {
             return held == pkey || partition_of(held) == 0;
           });
  }

  struct Partition {
    std::size_t waiting = 0;
    std::size_t burst = 0;
    Time last_fetch;
    unsigned tries_left = 3;

    std::size_t burst_at(Time now) const { return now - last_fetch < kBurstGap ? burst : 0; }
  };

  std::map<std::uint16_t, Partition> partitions_;
  std::size_t highest_lid_ = 0;
};

}  // namespace sm_ll::paths
