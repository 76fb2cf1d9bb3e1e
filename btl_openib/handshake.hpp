// What two ranks tell each other while they connect, and the addresses that rdma_cm is given.
#pragma once

#include <infiniband/ib.h>
#include <netinet/in.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <bit>
#include <cstdint>

#include "btl_openib/port_choice.hpp"

namespace sm_ll::openib {

// The private data of a connection request, which holds 56 bytes.
struct Hello {
  uint16_t zero = 0;  // With AF_IB the kernel reads these as its own header, and zero as "not IP".
  uint16_t lane = 0;
  RankName caller;
  Secret password{};
  std::array<char, 28> host{};
};
static_assert(sizeof(Hello) == 56);

// The private data of an acceptance or a rejection. A rejection with the right answer means that the
// callee has another call or connection for that link.
struct Reply {
  Secret answer{};
};

// Takes the same time wherever they differ.
inline bool same_secret(const Secret& one, const Secret& other) {
  unsigned difference = 0;
  for (size_t index = 0; index < one.size(); ++index) difference |= one[index] ^ other[index];
  return difference == 0;
}

union SocketAddress {
  sockaddr_storage storage;
  sockaddr any;
  sockaddr_in v4;
  sockaddr_in6 v6;
  sockaddr_ib infiniband;
};

// AF_IB on InfiniBand, where an IP address would need IPoIB and path queries of its own; IP on RoCE.
// Service 0 lets the kernel pick one.
inline SocketAddress socket_address(const Port& port, const Gid& gid, uint16_t pkey, uint16_t service_be) {
  SocketAddress address{};
  const auto ip = std::bit_cast<in6_addr>(gid);
  if (port.address.infiniband) {
    address.infiniband.sib_family = AF_IB;
    address.infiniband.sib_pkey = htobe16(pkey);
    address.infiniband.sib_addr = std::bit_cast<ib_addr>(gid);
    address.infiniband.sib_sid = htobe64(RDMA_IB_IP_PS_TCP | be16toh(service_be));
    address.infiniband.sib_sid_mask = htobe64(service_be == 0 ? RDMA_IB_IP_PS_MASK : ~0ULL);
  } else if (ip_kind(gid) == IpKind::v4) {
    address.v4 = {AF_INET, service_be, {ip.s6_addr32[3]}, {}};
  } else {
    address.v6 = {AF_INET6, service_be, 0, ip, ip_kind(gid) == IpKind::link_local ? port.interfaces[0] : 0};
  }
  return address;
}

}  // namespace sm_ll::openib
