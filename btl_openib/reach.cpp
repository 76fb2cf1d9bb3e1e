#include "btl_openib/reach.hpp"

#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cstring>

#include "btl_openib/handshake.hpp"
#include "btl_openib/verbs.hpp"
#include "paths/client.hpp"
#include "posix/file_descriptor.hpp"

namespace sm_ll::openib {
namespace {

constexpr uint64_t kDefaultPrefix = uint64_t{0xfe80} << 48;
constexpr int kPathMilliseconds = 2000;

struct RouteMessage {
  nlmsghdr header{NLMSG_LENGTH(sizeof(rtmsg)), RTM_GETROUTE, NLM_F_REQUEST, 0, 0};
  rtmsg route{};
  std::array<std::byte, 1024> attributes{};

  size_t attribute_bytes() const { return header.nlmsg_len - NLMSG_LENGTH(sizeof(rtmsg)); }

  void add(unsigned short type, std::span<const std::byte> value) {
    const rtattr attribute{static_cast<unsigned short>(RTA_LENGTH(value.size())), type};
    std::memcpy(&attributes[attribute_bytes()], &attribute, sizeof attribute);
    std::memcpy(&attributes[attribute_bytes() + sizeof attribute], value.data(), value.size());
    header.nlmsg_len += attribute.rta_len;
  }

  std::optional<uint32_t> interface() const {
    rtattr attribute{};
    uint32_t index = 0;
    const size_t end = std::min(attribute_bytes(), attributes.size() - sizeof attribute - sizeof index);
    for (size_t place = 0; place < end; place += RTA_ALIGN(size_t{attribute.rta_len})) {
      std::memcpy(&attribute, &attributes[place], sizeof attribute);
      std::memcpy(&index, &attributes[place + sizeof attribute], sizeof index);
      if (attribute.rta_type == RTA_OIF) return index;
    }
    return std::nullopt;  // It has several next hops.
  }
};

bool rdma_cm_finds(const Port& port, const paths::PathKey& path) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) != 0) return false;  // With no channel, calls wait.
  const ConnectionId owner(id);
  SocketAddress source = socket_address(port, path.source, path.pkey, 0);
  SocketAddress destination = socket_address(port, path.destination, path.pkey, 0);
  return rdma_resolve_addr(id, &source.any, &destination.any, kPathMilliseconds) == 0 &&
         rdma_resolve_route(id, kPathMilliseconds) == 0;
}

}  // namespace

bool has_ip_route(uint32_t interface, const Gid& source, const Gid& destination) {
  if (source == destination) return true;
  const bool v4 = ip_kind(source) == IpKind::v4;
  const unsigned char bits = v4 ? 32 : 128;
  RouteMessage message;
  message.route.rtm_family = v4 ? AF_INET : AF_INET6;
  message.route.rtm_src_len = message.route.rtm_dst_len = bits;
  message.route.rtm_flags = RTM_F_FIB_MATCH;  // Otherwise any address is taken to be on the interface's link.
  message.add(RTA_SRC, std::as_bytes(std::span(&source, 1)).last(bits / 8U));
  message.add(RTA_DST, std::as_bytes(std::span(&destination, 1)).last(bits / 8U));
  message.add(RTA_OIF, std::as_bytes(std::span(&interface, 1)));
  const FileDescriptor kernel(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (send(kernel.get(), &message, message.header.nlmsg_len, 0) < 0 ||
      recv(kernel.get(), &message, sizeof message, MSG_DONTWAIT) < 0) {
    return true;
  }
  return message.header.nlmsg_type == RTM_NEWROUTE && message.route.rtm_type == RTN_UNICAST &&
         message.interface().value_or(interface) == interface;
}

bool share_a_fabric(const Port& one, const Port& other, const std::string& paths_directory) {
  const std::optional<paths::PathKey> path = choose_path(one, other.address, has_ip_route);
  if (!path) return false;
  if (!one.address.infiniband || be64toh(path->source.prefix) != kDefaultPrefix) return true;
  const paths::Outcome outcome =
      paths::Client(paths_directory).wait(*path, std::chrono::milliseconds(kPathMilliseconds)).outcome;
  return outcome == paths::Outcome::kNoCache ? rdma_cm_finds(one, *path) : outcome == paths::Outcome::kHit;
}

}  // namespace sm_ll::openib
