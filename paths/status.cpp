#include "paths/status.hpp"

#include <poll.h>

#include "paths/protocol.hpp"

namespace sm_ll::paths {

std::vector<PortStatus> ask_status(const std::string& directory) {
  const FileDescriptor socket = connect_to_daemon(directory);
  checked(socket.get(), "no daemon serves " + directory);

  std::vector<PortStatus> ports(256);
  pollfd readable{socket.get(), POLLIN, 0};
  ssize_t bytes = 0;
  if (send_message(socket, Message()) &&
      poll(&readable, 1, std::chrono::milliseconds(kSilenceLimit).count()) > 0) {
    bytes = recv(socket.get(), ports.data(), ports.size() * sizeof(PortStatus), 0);
  }
  if (bytes <= 0) {
    throw std::runtime_error("the daemon of " + directory +
                             " does not answer: it is stopped, of another version, or has too many clients");
  }
  ports.resize(static_cast<std::size_t>(bytes) / sizeof(PortStatus));
  return ports;
}

}  // namespace sm_ll::paths
