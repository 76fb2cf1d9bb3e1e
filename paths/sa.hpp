// The talk with the subnet administrator (SA), above the level of packets.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "paths/posix.hpp"
#include "paths/record.hpp"

namespace sm_ll::paths {

// What the subnet manager has set on a local port.
struct PortState {
  Gid gid;
  std::uint16_t lid = 0;
  std::uint16_t sm_lid = 0;
  std::uint8_t lmc = 0;
  std::uint8_t sm_sl = 0;
  bool active = false;
  std::vector<std::uint16_t> pkeys;

  bool holds(unsigned pkey) const { return std::ranges::contains(pkeys, pkey); }

  // The port's key for that partition: the one asked for, else the one of the other membership.
  std::optional<std::uint16_t> own_pkey(std::uint16_t pkey) const {
    if (partition_of(pkey) == 0) return {};
    if (holds(pkey)) return pkey;
    if (holds(pkey ^ kFullMember)) return pkey ^ kFullMember;
    return {};
  }
  bool operator==(const PortState&) const = default;
};

inline constexpr std::uint16_t kTrapInService = 64;
inline constexpr std::uint16_t kTrapOutOfService = 65;

// The most that a query's NumbPath field can ask for.
inline constexpr unsigned kMaxPathsOfPair = 127;

// A link listens this long for a reply. The kernel drops one that comes later.
inline constexpr std::chrono::seconds kMaxReplyTime{60};

struct Query {
  enum class Kind : std::uint8_t {
    kPath,   // Get: the one path of a pair
    kPair,   // GetTable: the paths of a pair, where LMC > 0 makes several
    kTable,  // GetTable: the paths from the source to everywhere, in one partition
    kSubscribe,
    kUnsubscribe,
    kCheckSubscription,
  };
  Kind kind = Kind::kPath;
  PathKey key;
  std::uint16_t trap = 0;

  bool about_paths() const { return kind <= Kind::kTable; }
};

using QueryId = std::uint32_t;

struct Reply {
  enum class Status : std::uint8_t { kOk, kNoRecords, kRefused, kBusy, kSilent };
  QueryId id = 0;
  Status status = Status::kSilent;
  std::vector<PathRecord> records;

  bool worth_retrying() const { return status == Status::kBusy || status == Status::kSilent; }
};

struct Notice {
  std::uint16_t trap = 0;
  Gid gid;
};

class SaLink {
 public:
  virtual ~SaLink() = default;
  // A query that cannot be sent is simply never answered.
  virtual QueryId send(const Query& query) = 0;
};

}  // namespace sm_ll::paths
