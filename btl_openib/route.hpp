// The path record that a connection is made with.
#pragma once

#include <infiniband/sa.h>

#include <optional>

#include "paths/record.hpp"

namespace sm_ll::openib {

struct RouteWishes {
  std::optional<uint8_t> service_level;
  std::optional<uint8_t> traffic_class;
};

// With the user's wishes, and in our partition: through ibacm, rdma_cm finds a route in any.
inline paths::PathRecord amended(paths::PathRecord record, uint16_t pkey, const RouteWishes& wishes) {
  if (paths::partition_of(record.pkey()) != paths::partition_of(pkey)) record.pkey_be = htobe16(pkey);
  const unsigned service_level = wishes.service_level ? *wishes.service_level : record.sl();
  record.qos_and_sl_be = htobe16(static_cast<uint16_t>(record.qos_class() << 4U | service_level));
  record.traffic_class = wishes.traffic_class.value_or(record.traffic_class);
  return record;
}

inline paths::PathRecord record_of(const ibv_sa_path_rec& path) {
  const auto exactly = [](uint8_t value) { return static_cast<uint8_t>(2U << 6U | value); };
  return {.destination = paths::Gid::from(path.dgid),
          .source = paths::Gid::from(path.sgid),
          .dlid_be = path.dlid,
          .slid_be = path.slid,
          .flow_and_hops_be = htobe32(be32toh(path.flow_label) << 8U | path.hop_limit),
          .traffic_class = path.traffic_class,
          .reversible_and_count = static_cast<uint8_t>(path.reversible != 0 ? 0x81 : 1),
          .pkey_be = path.pkey,
          .qos_and_sl_be = htobe16(path.sl),
          .selector_and_mtu = exactly(path.mtu),
          .selector_and_rate = exactly(path.rate),
          .selector_and_lifetime = exactly(path.packet_life_time)};
}

}  // namespace sm_ll::openib
