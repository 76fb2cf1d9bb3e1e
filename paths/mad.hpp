// Management datagrams (MADs), to and from bytes. Layouts are those of the InfiniBand specification,
// volume 1, chapters 13 to 15.
#pragma once

#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>

#include <algorithm>
#include <cstring>
#include <span>

#include "paths/sa.hpp"

namespace sm_ll::paths {

using Bytes = std::span<const std::uint8_t>;

// Bytes past the end read as zero.
template <class Value>
Value read_at(Bytes bytes, std::size_t offset = 0) {
  Value value{};
  if (offset < bytes.size()) {
    std::memcpy(static_cast<void*>(&value), &bytes[offset], std::min(sizeof value, bytes.size() - offset));
  }
  return value;
}

inline constexpr std::size_t kSaHeaderBytes = offsetof(umad_sa_packet, data);

umad_sa_packet encode_query(const Query& query, QueryId id);
Reply decode_reply(Bytes mad);
QueryId id_of(const umad_hdr& header);

// From a Report. Trap 0 if it is a vendor's.
Notice decode_notice(Bytes mad);

// A Get of an attribute of the local port: a directed route of no hops, so it does not leave the node.
umad_smp encode_local_get(std::uint16_t attribute, std::uint32_t modifier, QueryId id);
void decode_port_info(const umad_smp& reply, PortState& state);
inline constexpr std::size_t kPkeysInBlock = 32;
void decode_pkey_block(const umad_smp& reply, PortState& state);

inline constexpr unsigned kPortActive = 4;

}  // namespace sm_ll::paths
