// How a rank is named and reached.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "paths/record.hpp"

namespace sm_ll::openib {

using paths::Gid;

struct RankName {
  uint32_t job = 0;
  uint32_t rank = 0;

  std::strong_ordering operator<=>(const RankName&) const = default;
};

inline constexpr size_t kMaxGids = 4;

// An InfiniBand port has one GID. A RoCE port has one for each of its IP addresses, the best first.
struct PortAddress {
  std::array<Gid, kMaxGids> slots{};
  uint8_t gid_count = 0;
  bool infiniband = false;
  std::array<uint16_t, 7> pkeys{paths::kDefaultPkey};  // full memberships first; 0 is none

  std::span<const Gid> gids() const { return std::span(slots).first(gid_count); }
};

using Secret = std::array<uint8_t, 16>;

struct Listener {
  uint16_t service_be = 0;  // its rdma_cm port number
  Secret password{};        // a caller must show this
  Secret answer{};          // and is shown this in return
};

// What a rank publishes in the modex, which only its own and connected jobs can read.
struct Address {
  PortAddress port;
  Listener listener;
};

struct Contact {
  paths::PathKey path;
  Listener listener;
};

struct Peer {
  RankName name;
  std::string host;
  std::optional<Contact> contact;  // set once; a peer may call before we have looked it up
};

// A queue pair takes its receive buffers from one shared queue, and stops while that is empty. So each size
// of buffer needs a connection of its own, and windows have one that carries no messages: they keep working
// when their target is outside MPI.
enum class Lane : uint8_t { small, large, windows };
inline constexpr std::array kLaneNames{"small", "large", "windows"};

// Names our end of one connection.
struct LinkEnd {
  Peer& peer;
  const Lane lane;
};

}  // namespace sm_ll::openib
