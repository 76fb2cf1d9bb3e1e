// What the cache stores and what it is looked up by.
#pragma once

#include <endian.h>

#include <array>
#include <bit>
#include <compare>
#include <cstdint>

namespace sm_ll::paths {

// A GID as it lies on the wire: both halves are big-endian.
struct Gid {
  std::uint64_t prefix = 0;
  std::uint64_t guid = 0;

  // From ibv_gid, in6_addr or any other 16 bytes.
  template <class Raw>
  static Gid from(const Raw& raw) {
    return std::bit_cast<Gid>(raw);
  }
  bool operator==(const Gid&) const = default;
  std::strong_ordering operator<=>(const Gid&) const = default;
};

inline constexpr std::uint16_t kDefaultPkey = 0xffff;
inline constexpr std::uint16_t kFullMember = 0x8000;

constexpr std::uint16_t partition_of(std::uint16_t pkey) { return pkey & 0x7fff; }

struct PathKey {
  Gid source;
  Gid destination;
  std::uint16_t pkey = kDefaultPkey;  // host order, with its membership bit

  bool operator==(const PathKey&) const = default;
  std::strong_ordering operator<=>(const PathKey&) const = default;
};

// The SA's PathRecord attribute, byte for byte. Fields are big-endian; accessors give host order.
struct PathRecord {
  std::uint64_t service_id_be = 0;
  Gid destination;
  Gid source;
  std::uint16_t dlid_be = 0;
  std::uint16_t slid_be = 0;
  std::uint32_t flow_and_hops_be = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t reversible_and_count = 0;
  std::uint16_t pkey_be = 0;
  std::uint16_t qos_and_sl_be = 0;
  std::uint8_t selector_and_mtu = 0;
  std::uint8_t selector_and_rate = 0;
  std::uint8_t selector_and_lifetime = 0;
  std::uint8_t preference = 0;
  std::array<std::uint8_t, 6> reserved{};

  // For example record.as<ibv_path_record>().
  template <class Wire>
  Wire as() const {
    return std::bit_cast<Wire>(*this);
  }

  std::uint16_t dlid() const { return be16toh(dlid_be); }
  std::uint16_t slid() const { return be16toh(slid_be); }
  std::uint16_t pkey() const { return be16toh(pkey_be); }
  unsigned flow_label() const { return (be32toh(flow_and_hops_be) >> 8) & 0xfffff; }
  unsigned hop_limit() const { return be32toh(flow_and_hops_be) & 0xff; }
  bool reversible() const { return (reversible_and_count & 0x80) != 0; }
  unsigned qos_class() const { return be16toh(qos_and_sl_be) >> 4U; }
  unsigned sl() const { return be16toh(qos_and_sl_be) & 0xfU; }
  unsigned mtu_code() const { return selector_and_mtu & 0x3fU; }  // an ibv_mtu
  unsigned mtu_bytes() const { return 128U << (mtu_code() & 7); }
  unsigned rate_code() const { return selector_and_rate & 0x3fU; }  // an ibv_rate
  unsigned lifetime_code() const { return selector_and_lifetime & 0x3fU; }

  bool operator==(const PathRecord&) const = default;
  std::strong_ordering operator<=>(const PathRecord&) const = default;
};
static_assert(sizeof(PathRecord) == 64);

}  // namespace sm_ll::paths
