// What travels over the daemon's sequenced-packet socket. Records do not: they are read from the table.
#pragma once

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <string>

#include "paths/posix.hpp"
#include "paths/record.hpp"

namespace sm_ll::paths {

inline constexpr std::uint32_t kProtocolVersion = 1;

// A client keeps at most this many requests unanswered, so the answers always fit its socket.
inline constexpr std::size_t kRequestWindow = 64;

// The daemon answers each request within this time. It is long because rdma_cm would queue at the same SA,
// and once for each rank.
inline constexpr std::chrono::seconds kAnswerLimit{60};

// Meanwhile it sends heartbeats, by which a client tells a slow SA from a hung daemon.
inline constexpr std::chrono::seconds kHeartbeatPeriod{2};
inline constexpr std::chrono::seconds kSilenceLimit{6};

enum class Verb : std::uint16_t {
  // To the daemon.
  kResolve = 1,
  kReportFailure,
  kStatus,  // answered with one packet: a PortStatus for each port, and one byte so that it is never empty
  // From the daemon: exactly one for each kResolve and kReportFailure.
  kPublished,
  kNoPath,
  kUnavailable,
  // From the daemon, to a client that waits. It answers nothing.
  kHeartbeat,
};

struct Message {
  Message() = default;
  Message(Verb what, const PathKey& key)
      : verb(what), pkey(key.pkey), source(key.source), destination(key.destination) {}
  PathKey key() const { return {source, destination, pkey}; }

  std::uint32_t version = kProtocolVersion;
  Verb verb = Verb::kStatus;
  std::uint16_t pkey = 0;
  Gid source;
  Gid destination;
};
static_assert(sizeof(Message) == 40);

inline bool send_message(const FileDescriptor& socket, const Message& message) {
  return send(socket.get(), &message, sizeof message, MSG_NOSIGNAL) > 0;
}

inline FileDescriptor make_socket() {
  return FileDescriptor(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Calls bind or connect with the socket's name in `directory`. The name goes through /proc when it is
// too long for sockaddr_un.
template <class Call>
int call_with_address(Call call, const FileDescriptor& socket, const std::string& directory) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  std::string name = directory + "/socket";
  FileDescriptor folder;
  if (name.size() >= sizeof address.sun_path) {
    folder = FileDescriptor(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    name = "/proc/self/fd/" + std::to_string(folder.get()) + "/socket";
  }
  name.copy(address.sun_path, name.size());
  return call(socket.get(), reinterpret_cast<const sockaddr*>(&address), socklen_t{sizeof address});
}

// Empty, with errno set, when no daemon listens.
inline FileDescriptor connect_to_daemon(const std::string& directory) {
  FileDescriptor socket = make_socket();
  if (!socket || call_with_address(connect, socket, directory) != 0) return FileDescriptor();
  return socket;
}

}  // namespace sm_ll::paths
