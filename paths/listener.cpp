#include "paths/listener.hpp"

#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

namespace sm_ll::paths {
namespace {

// Clients must never take the descriptors that a new table or a port's state needs.
std::size_t room_for_clients() {
  constexpr rlim_t kReserve = 256;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, Listener::kMaxClients + kReserve);
  setrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur - std::min(kReserve, limit.rlim_cur / 2);
}

bool is_request(const Message& message) {
  return message.version == kProtocolVersion &&
         (message.verb == Verb::kResolve || message.verb == Verb::kReportFailure ||
          message.verb == Verb::kStatus);
}

// Linux looks at the queue and then at the peer. If that sends and closes in between, the end comes too
// early.
ssize_t receive(const FileDescriptor& socket, Message& request) {
  const auto once = [&] { return recv(socket.get(), &request, sizeof request, MSG_TRUNC); };
  const ssize_t bytes = once();
  if (bytes != 0) return bytes;
  const ssize_t again = once();
  return again < 0 && errno == EAGAIN ? 0 : again;  // That was an empty packet.
}

}  // namespace

Listener::Listener(std::string directory)
    : directory_(std::move(directory)),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")),
      socket_(make_socket()),
      heartbeat_timer_(
          checked(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd_create")),
      max_clients_(room_for_clients()) {
  const std::string name = directory_ + "/socket";
  const std::string what = "cannot listen on " + name;
  unlink(name.c_str());
  checked(call_with_address(bind, socket_, directory_), what);
  checked(chmod(name.c_str(), 0666), what);
  checked(listen(socket_.get(), SOMAXCONN), what);
  watch(socket_.get(), kListening);
  watch(heartbeat_timer_.get(), kHeartbeatDue);
}

Listener::~Listener() { unlink((directory_ + "/socket").c_str()); }

bool Listener::watch(int descriptor, std::uint64_t tag) {
  epoll_event event{.events = EPOLLIN, .data = {.u64 = tag}};
  return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event) == 0;
}

void Listener::wait(Time until, const Handler& handle) {
  const Time now = Clock::now();
  const auto sleep = std::chrono::ceil<std::chrono::milliseconds>(
      std::clamp<Time>(until, now, now + std::chrono::hours(1)) - now);
  std::array<epoll_event, 64> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), static_cast<int>(sleep.count()));
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(std::max(count, 0)))) {
    if (event.data.u64 == kListening) {
      accept_clients();
    } else if (event.data.u64 == kHeartbeatDue) {
      send_heartbeats();
    } else if (event.data.u64 != kOther) {
      read_requests(event.data.u64, handle);
    }
  }
}

// All of a job's ranks at once: one that is left in the backlog hears no heartbeat.
void Listener::accept_clients() {
  for (std::size_t share = kMaxClientsOfUser; share > 0; --share) {
    FileDescriptor socket(accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!socket) return;
    admit(std::move(socket));
  }
}

void Listener::admit(FileDescriptor socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return;

  const auto user = clients_of_user_.find(peer.uid);
  const std::size_t of_user = user == clients_of_user_.end() ? 0 : user->second;
  if (clients_.size() >= max_clients_ || of_user >= std::min(kMaxClientsOfUser, max_clients_ / 2)) return;
  if (!watch(socket.get(), ++last_client_)) return;
  ++clients_of_user_[peer.uid];
  clients_[last_client_] = {std::move(socket), peer.uid};
}

void Listener::read_requests(std::uint64_t client, const Handler& handle) {
  // A bounded share, so that no client keeps the others or the SA's replies waiting.
  for (std::size_t share = kRequestWindow; share > 0; --share) {
    const auto found = clients_.find(client);
    if (found == clients_.end()) return;
    Connection& connection = found->second;
    Message request;
    const ssize_t bytes = receive(connection.socket, request);
    // A client that left answers unread shows as a reset first; what it sent last still follows.
    if (bytes < 0 && (errno == EAGAIN || errno == ECONNRESET)) return;
    if (bytes != sizeof request || !is_request(request) || ++connection.unanswered > kRequestWindow) {
      return disconnect(client);
    }
    schedule_heartbeat();
    handle({connection.user, client}, request);
  }
}

void Listener::schedule_heartbeat() {
  if (std::exchange(heartbeat_scheduled_, true)) return;
  const itimerspec once{.it_value = {.tv_sec = kHeartbeatPeriod.count()}};
  timerfd_settime(heartbeat_timer_.get(), 0, &once, nullptr);
}

void Listener::send_heartbeats() {
  std::uint64_t expirations = 0;
  if (read(heartbeat_timer_.get(), &expirations, sizeof expirations) < 0) return;
  heartbeat_scheduled_ = false;
  for (const auto& [client, connection] : clients_) {
    if (connection.unanswered == 0) continue;
    send_message(connection.socket, Message(Verb::kHeartbeat, {}));
    schedule_heartbeat();
  }
}

void Listener::answer(const Requester& who, const Message& message) {
  send_answer(who, std::as_bytes(std::span(&message, 1)));
}

void Listener::answer(const Requester& who, std::span<const PortStatus> ports) {
  std::vector<std::byte> packet(ports.size_bytes() + 1);
  std::ranges::copy(std::as_bytes(ports), packet.begin());
  send_answer(who, packet);
}

void Listener::send_answer(const Requester& who, std::span<const std::byte> packet) {
  const auto found = clients_.find(who.client);
  if (found == clients_.end()) return;
  --found->second.unanswered;
  // A client that has gone is dropped once its last requests are read: one may be a failure report.
  if (send(found->second.socket.get(), packet.data(), packet.size(), MSG_NOSIGNAL) < 0 && errno == EAGAIN) {
    disconnect(who.client);
  }
}

void Listener::disconnect(std::uint64_t client) {
  const uid_t user = clients_.at(client).user;
  if (--clients_of_user_[user] == 0) clients_of_user_.erase(user);
  clients_.erase(client);
}

}  // namespace sm_ll::paths
