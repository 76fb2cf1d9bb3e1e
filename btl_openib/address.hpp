// How a rank is named and reached.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>

#include "paths/record.hpp"

namespace sm_ll::openib {

using paths::Gid;

struct RankName {
  uint32_t job = 0;
  uint32_t rank = 0;

  std::strong_ordering operator<=>(const RankName&) const = default;
};

// An InfiniBand port has one GID. A RoCE port has one for each of its IP addresses, the best first.
struct PortAddress {
  std::array<Gid, 4> slots{};
  uint8_t gid_count = 0;
  bool infiniband = false;
  uint16_t pkey = paths::kDefaultPkey;

  std::span<const Gid> gids() const { return std::span(slots).first(gid_count); }
};

using Secret = std::array<uint8_t, 16>;

// What a rank publishes in the modex, which only its own and connected jobs can read.
struct Address {
  PortAddress port;
  uint16_t service_be = 0;  // the rdma_cm port number it listens on
  Secret password{};        // a caller must show this
  Secret answer{};          // and is shown this in return
};

}  // namespace sm_ll::openib
