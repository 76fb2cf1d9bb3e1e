#include "channel/bootstrap/handoff.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>
#include <system_error>

#include "channel/copy/memcheck.hpp"

namespace sm_ll {
namespace {

// Anyone can list socket names, so they show only half of the token.
std::string socket_name(const Token& token) { return "sm_ll." + std::to_string(token[0]); }
std::string abstract_name(const Token& token) { return '\0' + socket_name(token); }
std::string path_in(const std::string& folder, const Token& token) {
  return folder + "/" + socket_name(token);
}

// Opens a socket and binds or connects it. On failure, errno says why.
FileDescriptor open_socket(const std::string& name, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{AF_UNIX, {}};
  if (name.size() >= sizeof(address.sun_path)) {
    errno = ENAMETOOLONG;
    return {};
  }
  name.copy(address.sun_path, name.size());
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size());
  FileDescriptor result(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!result || attach(result.get(), reinterpret_cast<const sockaddr*>(&address), length) != 0) return {};
  return result;
}

FileDescriptor listen_at(const std::string& name) {
  FileDescriptor listener = open_socket(name, bind);
  if (!listener || listen(listener.get(), SOMAXCONN) != 0) return {};
  return listener;
}

bool is_same_user(const FileDescriptor& connection) {
  ucred other{};
  socklen_t length = sizeof(other);
  return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 &&
         other.uid == geteuid();
}

// An invitation and room for one descriptor, as sendmsg and recvmsg want them.
struct Packet {
  explicit Packet(const Invitation& contents) : invitation(contents) {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  Packet(const Packet&) = delete;

  Invitation invitation;
  iovec data{&invitation, sizeof(invitation)};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

[[noreturn]] void throw_errno(const char* what) {
  throw std::system_error(errno, std::generic_category(), what);
}

}  // namespace

Handoff::Handoff(const Token& token, std::string folder)
    : token_(token), folder_(std::move(folder)), abstract_(listen_at(abstract_name(token))) {
  if (!abstract_) throw_errno("cannot open a Unix socket for the node's other ranks");
  if (!folder_.empty()) in_folder_ = listen_at(path_in(folder_, token_));
}

void Handoff::stop_using_folder() {
  if (in_folder_) unlink(path_in(folder_, token_).c_str());
  in_folder_ = {};
  folder_.clear();
}

bool Handoff::send(const Invitation& invitation, const FileDescriptor& segment) const {
  FileDescriptor connection = open_socket(abstract_name(invitation.to), connect);
  if (!connection && errno == ECONNREFUSED && !folder_.empty()) {
    connection = open_socket(path_in(folder_, invitation.to), connect);
  }
  if (!connection && errno == EAGAIN) return false;
  if (!connection) throw_errno("cannot reach the Unix socket of another process on this node");
  if (!is_same_user(connection)) {
    throw std::runtime_error(
        "another process of this job runs as a different user, and may not share our memory");
  }

  Packet packet(invitation);
  mark_as_defined(std::as_bytes(std::span(&packet.invitation, 1)));  // Its padding.
  cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  const int number = segment.get();
  std::memcpy(CMSG_DATA(rights), &number, sizeof(number));
  if (sendmsg(connection.get(), &packet.header, MSG_NOSIGNAL) >= 0) return true;
  if (errno == ETOOMANYREFS || errno == EAGAIN || errno == EINTR) return false;
  throw_errno("cannot pass the shared segment to another process on this node");
}

std::optional<ReceivedInvitation> Handoff::receive(int milliseconds) {
  if (!connection_) {
    std::array<pollfd, 2> listeners{{{abstract_.get(), POLLIN, 0}, {in_folder_.get(), POLLIN, 0}}};
    if (poll(listeners.data(), listeners.size(), milliseconds) <= 0) return std::nullopt;
    const pollfd& ready = listeners[0].revents != 0 ? listeners[0] : listeners[1];
    FileDescriptor accepted(accept4(ready.fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!accepted && (errno == EMFILE || errno == ENFILE)) throw_errno("cannot accept a shared segment");
    if (!accepted || !is_same_user(accepted)) return std::nullopt;
    connection_ = std::move(accepted);
  }

  pollfd arrival{connection_.get(), POLLIN, 0};
  if (poll(&arrival, 1, milliseconds) <= 0) return std::nullopt;
  Packet packet({});
  const ssize_t length = recvmsg(std::exchange(connection_, {}).get(), &packet.header, MSG_CMSG_CLOEXEC);
  if (length <= 0) return std::nullopt;
  const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
  int number = -1;
  if (rights != nullptr) std::memcpy(&number, CMSG_DATA(rights), sizeof(number));
  FileDescriptor segment(number);
  if (length != sizeof(Invitation) || packet.invitation.to != token_) return std::nullopt;
  if (!segment) throw std::runtime_error("cannot accept a shared segment: too many open files (ulimit -n)");
  return ReceivedInvitation{packet.invitation, std::move(segment)};
}

}  // namespace sm_ll
