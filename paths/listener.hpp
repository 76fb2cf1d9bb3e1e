// The daemon's socket and its clients, whom it does not trust.
#pragma once

#include <functional>
#include <map>
#include <span>

#include "paths/fair_queue.hpp"
#include "paths/protocol.hpp"
#include "paths/status.hpp"

namespace sm_ll::paths {

class Listener {
 public:
  static constexpr std::size_t kMaxClients = 4096;
  static constexpr std::size_t kMaxClientsOfUser = 1024;

  using Handler = std::function<void(const Requester&, const Message&)>;

  explicit Listener(std::string directory);
  ~Listener();

  // wait() also returns when this descriptor is readable.
  void watch(int descriptor) { watch(descriptor, kOther); }

  // Sleeps until something is readable or `until` has come, and hands over the well-formed requests.
  // A client that breaks the protocol is disconnected.
  void wait(Time until, const Handler& handle);

  // One for each request. Does nothing if the client has gone.
  void answer(const Requester& who, const Message& message);
  void answer(const Requester& who, std::span<const PortStatus> ports);

  const std::string& directory() const { return directory_; }

 private:
  static constexpr std::uint64_t kOther = 0;
  static constexpr std::uint64_t kListening = 1;
  static constexpr std::uint64_t kHeartbeatDue = 2;

  struct Connection {
    FileDescriptor socket;
    uid_t user = 0;
    std::size_t unanswered = 0;
  };

  bool watch(int descriptor, std::uint64_t tag);
  void accept_clients();
  void admit(FileDescriptor socket);
  void read_requests(std::uint64_t client, const Handler& handle);
  void send_answer(const Requester& who, std::span<const std::byte> packet);
  void schedule_heartbeat();
  void send_heartbeats();
  void disconnect(std::uint64_t client);

  std::string directory_;
  FileDescriptor epoll_;
  FileDescriptor socket_;
  FileDescriptor heartbeat_timer_;
  bool heartbeat_scheduled_ = false;
  std::size_t max_clients_;
  std::map<std::uint64_t, Connection> clients_;
  std::map<uid_t, std::size_t> clients_of_user_;
  std::uint64_t last_client_ = kHeartbeatDue;
};

}  // namespace sm_ll::paths
