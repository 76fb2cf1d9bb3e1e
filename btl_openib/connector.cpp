#include "btl_openib/connector.hpp"

#include <fcntl.h>
#include <infiniband/sa.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "btl_openib/counters.hpp"
#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"
#include "posix/checked.hpp"

namespace sm_ll::openib {
namespace {

using namespace std::chrono_literals;
using paths::Clock;

constexpr int kResolveMilliseconds = 5000;
constexpr auto kResolvePatience = 30s;
constexpr auto kCachedRoutePatience = 10s;  // The kernel alone would retry a stale route for over a minute.
constexpr auto kCrossedCallPatience = 10s;
constexpr auto kReviewInterval = 100ms;

constexpr uint8_t kRetries = 6;            // Soft-RoCE reads 7 as "for ever".
constexpr uint8_t kWaitForReceiver = 7;    // for ever: a peer may compute for hours
constexpr uint8_t kReceiverNotReady = 12;  // retry after 0.64 ms; rdma_cm's default is 655 ms
constexpr int kMostReadsInFlight = 16;

Secret random_secret() {
  Secret secret;
  check(getentropy(secret.data(), secret.size()), "getentropy");
  return secret;
}

uint8_t reads_in_flight(ibv_context* context) {
  ibv_device_attr device{};
  check(ibv_query_device(context, &device), "ibv_query_device");
  return static_cast<uint8_t>(
      std::min({kMostReadsInFlight, device.max_qp_rd_atom, device.max_qp_init_rd_atom}));
}

ConnectionId new_id(rdma_event_channel* channel, void* context) {
  rdma_cm_id* id = nullptr;
  check(rdma_create_id(channel, &id, context, RDMA_PS_TCP), "rdma_create_id");
  return ConnectionId(id);
}

template <class Value>
void set_option(rdma_cm_id* id, int level, int name, Value value) {
  check(rdma_set_option(id, level, name, &value, sizeof value), "rdma_set_option");
}

ConnectionId listen_on(const Port& port, rdma_event_channel* channel) {
  ConnectionId id = new_id(channel, nullptr);
  // A RoCE port has several addresses: listen on the wildcard, for both IP versions.
  SocketAddress address = socket_address(port, port.address.infiniband ? port.address.slots[0] : Gid{}, 0);
  if (!port.address.infiniband) set_option(id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, 0);
  check(rdma_bind_addr(id.get(), &address.any), "rdma_bind_addr");
  check(rdma_listen(id.get(), 0), "rdma_listen");  // 0 is the kernel's largest backlog.
  return id;
}

template <class Data>
Data private_data(const rdma_cm_event& event) {
  Data data;
  if (event.param.conn.private_data_len >= sizeof data)
    std::memcpy(&data, event.param.conn.private_data, sizeof data);
  return data;
}

std::string event_text(rdma_cm_event_type type, int status) {
  return std::string(rdma_event_str(type)) + ", " +
         (status < 0 ? std::generic_category().message(-status) : "status " + std::to_string(status));
}

// The application's handlers must not run on a thread that it knows nothing of.
std::thread start_without_signals(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread(std::move(body));
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace

Connector::Connector(const Port& port, ConnectorSettings settings, LinkOwner& owner)
    : port_(port),
      settings_(std::move(settings)),
      owner_(owner),
      reads_in_flight_(reads_in_flight(port.context)),
      channel_(made(rdma_create_event_channel(), "rdma_create_event_channel")),
      listener_(listen_on(port, channel_.get())),
      doorbell_(checked(eventfd(0, EFD_CLOEXEC), "eventfd")),
      paths_(settings_.paths_directory),
      jitter_(settings_.self.rank + 1) {
  address_ = {port.address, rdma_get_src_port(listener_.get()), random_secret(), random_secret()};
  for (const int descriptor : {channel_->fd, port.context->async_fd}) {
    checked(fcntl(descriptor, F_SETFL, O_NONBLOCK), "fcntl");
  }
  thread_ = start_without_signals([this] { mca::guarded([this] { run(); }); });
}

Connector::~Connector() {
  order([this] { stopping_ = true; });
  thread_.join();
}

void Connector::dial(Link& link) {
  order([this, &link] {
    Connection& connection = connection_of(link);
    connection.wanted = true;
    connection.first_dialled = Clock::now();
    if (connection.stage == Stage::idle) attempt(connection, [&] { resolve(connection); });
  });
}

void Connector::drop(Link& link) {
  order([this, &link] {
    abandon(connection_of(link));
    connections_.erase({&link, false});
  });
}

void Connector::order(std::function<void()> command) {
  const std::scoped_lock lock(orders_mutex_);
  orders_.push_back(std::move(command));
  eventfd_write(doorbell_.get(), 1);
}

void Connector::run() {
  paths::Time next_review;
  while (!stopping_) {
    std::array<pollfd, 4> sources{{{doorbell_.get(), POLLIN, 0},
                                   {channel_->fd, POLLIN, 0},
                                   {port_.context->async_fd, POLLIN, 0},
                                   {waiting_.empty() ? -1 : paths_.descriptor(), POLLIN, 0}}};
    poll(sources.data(), sources.size(), waiting_.empty() ? -1 : static_cast<int>(kReviewInterval.count()));
    if (sources[0].revents != 0) run_orders();
    if (sources[1].revents != 0) serve_connection_events();
    if (sources[2].revents != 0) serve_device_events();
    if (!waiting_.empty() && (sources[3].revents != 0 || Clock::now() >= next_review)) {
      review_waiting();
      next_review = Clock::now() + kReviewInterval;
    }
  }
}

void Connector::run_orders() {
  eventfd_t rings = 0;
  eventfd_read(doorbell_.get(), &rings);
  std::unique_lock lock(orders_mutex_);
  const auto orders = std::exchange(orders_, {});
  lock.unlock();
  for (const auto& command : orders) command();
}

void Connector::serve_connection_events() {
  rdma_cm_event* pending = nullptr;
  while (rdma_get_cm_event(channel_.get(), &pending) == 0) {
    // An id cannot be destroyed before its event is acknowledged, so work on a copy.
    const rdma_cm_event event = *pending;
    const auto hello = private_data<Hello>(event);
    const auto reply = private_data<Reply>(event);
    rdma_ack_cm_event(pending);
    if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
      on_request(ConnectionId(event.id), event.param.conn, hello);
    } else if (auto* connection = static_cast<Connection*>(event.id->context)) {
      attempt(*connection, [&] { on_event(*connection, event.event, event.status, reply); });
    }
  }
}

// A fault of one queue pair shows in the completions of its ends. These would show nowhere.
void Connector::serve_device_events() {
  ibv_async_event event{};
  while (ibv_get_async_event(port_.context, &event) == 0) {
    const ibv_event_type type = event.event_type;
    ibv_ack_async_event(&event);
    if (type == IBV_EVENT_DEVICE_FATAL || type == IBV_EVENT_CQ_ERR || type == IBV_EVENT_SRQ_ERR) {
      mca::fail_once_per_node("openib: " + port_.device + " has failed: " + ibv_event_type_str(type));
    }
  }
}

void Connector::review_waiting() {
  paths_.progress();
  for (Connection* connection : std::vector(waiting_.begin(), waiting_.end())) {
    if (!waiting_.contains(connection)) continue;  // It has fallen back along with an earlier one.
    attempt(*connection, [&] {
      if (connection->stage == Stage::awaiting_path) return find_route(*connection);
      if (Clock::now() < connection->deadline) return;
      if (connection->stage == Stage::backing_off) return resolve(*connection);
      on_setback(*connection, "no answer over the cached route", false);
    });
  }
}

Connector::Connection& Connector::connection_of(Link& link, bool mirror) {
  Connection& connection = connections_[{&link, mirror}];
  connection.link = &link;
  connection.mirror = mirror;
  return connection;
}

void Connector::enter(Connection& connection, Stage stage, paths::Duration limit) {
  connection.stage = stage;
  connection.deadline = Clock::now() + limit;
  if (stage == Stage::awaiting_path || limit != paths::Duration{}) {
    waiting_.insert(&connection);
  } else {
    waiting_.erase(&connection);
  }
}

void Connector::abandon(Connection& connection) {
  if (connection.id && connection.id->qp != nullptr) owner_.detach(*connection.link, *connection.id->qp);
  connection.id.reset();
  connection.cached_route = false;
  enter(connection, Stage::idle);
}

template <class Step>
void Connector::attempt(Connection& connection, Step step) {
  try {
    step();
  } catch (const std::runtime_error& error) {
    // Say why before the peer, seeing us give up, says less.
    owner_.failed(*connection.link, error.what());
    abandon(connection);
  }
}

void Connector::resolve(Connection& connection) {
  const paths::PathKey key = path_key(connection);
  SocketAddress source = socket_address(port_, key.source, 0);
  SocketAddress destination =
      socket_address(port_, key.destination, connection.link->peer.address->service_be);
  connection.id = new_id(channel_.get(), &connection);
  check(rdma_resolve_addr(connection.id.get(), &source.any, &destination.any, kResolveMilliseconds),
        "rdma_resolve_addr");
  enter(connection, Stage::resolving);
}

paths::PathKey Connector::path_key(const Connection& connection) const {
  const GidPair gids = choose_gids(port_.address, connection.link->peer.address->port).value();
  return {gids.source, gids.destination, port_.address.pkey};
}

void Connector::find_route(Connection& connection) {
  const paths::PathKey key = path_key(connection);
  // Where LMC gives two ports several paths, the pairs of ranks spread over them.
  const paths::Lookup found = paths_.lookup(key, settings_.self.rank + connection.link->peer.name.rank);
  if (found.outcome == paths::Outcome::kPending) return enter(connection, Stage::awaiting_path);
  if (found.outcome == paths::Outcome::kHit) {
    constexpr uint32_t kUse = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
    connection.cached_route = true;
    set_option(connection.id.get(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH,
               ibv_path_data{kUse, 0, found.record.as<ibv_path_record>()});
    return enter(connection, Stage::routing);
  }
  route_without_cache(connection);
  // The cache tells of a miss only once. Each of the others would ask, and wait, anew.
  for (Connection* other : std::vector(waiting_.begin(), waiting_.end())) {
    if (other->stage == Stage::awaiting_path && path_key(*other) == key) {
      attempt(*other, [&] { route_without_cache(*other); });
    }
  }
}

void Connector::route_without_cache(Connection& connection) {
  connection.cached_route = false;
  check(rdma_resolve_route(connection.id.get(), kResolveMilliseconds), "rdma_resolve_route");
  enter(connection, Stage::routing);
}

void Connector::call(Connection& connection) {
  prepare_queue_pair(connection);
  const Link& link = *connection.link;
  Hello hello{0, static_cast<uint8_t>(link.purpose), ++connection.attempt, settings_.self,
              link.peer.address->password};
  settings_.host.copy(hello.host.data(), hello.host.size());
  rdma_conn_param request = parameters(&hello, sizeof hello);
  if (rdma_connect(connection.id.get(), &request) != 0) {
    return on_setback(connection, "rdma_connect: " + std::generic_category().message(errno), false);
  }
  enter(connection, Stage::calling,
        connection.cached_route && !connection.distrusts_cache ? kCachedRoutePatience : 0s);
}

void Connector::on_request(ConnectionId id, const rdma_conn_param& offer, const Hello& hello) {
  if (!same_secret(hello.password, address_.password) ||
      hello.purpose > static_cast<uint8_t>(Purpose::windows)) {
    rdma_reject(id.get(), nullptr, 0);
    return;
  }
  const std::string_view host(hello.host.data(), strnlen(hello.host.data(), hello.host.size()));
  Link& link = owner_.link_from(hello.caller, host, static_cast<Purpose>(hello.purpose));
  Connection& connection = connection_of(link, hello.caller == settings_.self);
  const Reply reply{address_.answer};
  // When calls cross, the lower rank's stands.
  if (connection.stage == Stage::connected ||
      (connection.stage == Stage::calling && settings_.self < hello.caller) ||
      (connection.stage == Stage::accepting && hello.attempt <= connection.attempt)) {
    rdma_reject(id.get(), &reply, sizeof reply);
    return;
  }
  abandon(connection);
  id->context = &connection;
  connection.id = std::move(id);
  connection.attempt = hello.attempt;
  attempt(connection, [&] {
    prepare_queue_pair(connection);
    rdma_conn_param acceptance = parameters(&reply, sizeof reply);
    acceptance.initiator_depth = std::min(reads_in_flight_, offer.initiator_depth);
    acceptance.responder_resources = std::min(reads_in_flight_, offer.responder_resources);
    enter(connection, Stage::accepting);
    // This fails if the caller has withdrawn already.
    if (rdma_accept(connection.id.get(), &acceptance) != 0) {
      on_setback(connection, "rdma_accept: " + std::generic_category().message(errno), true);
    }
  });
}

void Connector::on_event(Connection& connection, rdma_cm_event_type type, int status, const Reply& reply) {
  const bool answered =
      connection.stage == Stage::calling && same_secret(reply.answer, connection.link->peer.address->answer);
  switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return find_route(connection);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return call(connection);
    case RDMA_CM_EVENT_ESTABLISHED:
      if (answered || connection.stage == Stage::accepting) return on_established(connection);
      return on_setback(connection, "the process that answered is not that rank", false);
    case RDMA_CM_EVENT_REJECTED:
      if (!answered) return on_setback(connection, event_text(type, status), false);
      abandon(connection);
      return enter(connection, Stage::backing_off, kCrossedCallPatience);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return on_setback(connection, event_text(type, status), true);
    case RDMA_CM_EVENT_DISCONNECTED:
      rdma_disconnect(connection.id.get());  // Flushes what is still posted.
      return owner_.hung_up(*connection.link);
    case RDMA_CM_EVENT_TIMEWAIT_EXIT:
    case RDMA_CM_EVENT_ADDR_CHANGE:
      return;
    default:
      return on_setback(connection, event_text(type, status), false);
  }
}

void Connector::on_established(Connection& connection) {
  ibv_qp* queue_pair = connection.id->qp;
  ibv_qp_attr attributes{};
  ibv_qp_init_attr created{};
  attributes.qp_state = IBV_QPS_RTS;
  attributes.min_rnr_timer = kReceiverNotReady;
  // This fails only on a queue pair that has failed already, which its completions report.
  ibv_modify_qp(queue_pair, &attributes, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER);
  check(ibv_query_qp(queue_pair, &attributes, IBV_QP_PATH_MTU | IBV_QP_CAP, &created), "ibv_query_qp");
  const char* route = connection.stage == Stage::accepting ? "peer"
                      : connection.cached_route            ? "cache"
                                                           : "rdma_cm";
  enter(connection, Stage::connected);
  if (connection.mirror) return;

  Link& link = *connection.link;
  ++counters.connections;
  if (connection.cached_route) ++counters.cached_routes;
  if (settings_.verbose) {
    mca::say("openib: rank " + std::to_string(settings_.self.rank) + " connected to rank " +
             std::to_string(link.peer.name.rank) + " on " + link.peer.host + ": purpose=" +
             (link.purpose == Purpose::messages ? "messages" : "windows") + " port=" + port_.name() +
             " mtu=" + std::to_string(128 << attributes.path_mtu) + " route=" + route);
  }
  owner_.established(link, *queue_pair, created.cap.max_inline_data);
}

// `may_pass` marks what a busy subnet manager or a short outage causes.
void Connector::on_setback(Connection& connection, const std::string& reason, bool may_pass) {
  const bool stale_route = connection.cached_route && !connection.distrusts_cache;
  const bool was_accepting = connection.stage == Stage::accepting;
  const bool patient = Clock::now() < connection.first_dialled + kResolvePatience;
  if (connection.stage == Stage::connected) throw std::runtime_error(reason);
  abandon(connection);
  if (stale_route) {
    connection.distrusts_cache = true;
    paths_.report_failure(path_key(connection));
    resolve(connection);
  } else if (was_accepting && !connection.wanted) {
    return;  // The caller tries again, or reports it.
  } else if ((may_pass || was_accepting) && patient) {
    enter(connection, Stage::backing_off, 100ms + 1ms * (jitter_() % 900));
  } else {
    throw std::runtime_error(reason);
  }
}

void Connector::prepare_queue_pair(Connection& connection) {
  if (connection.id->verbs != port_.context) {
    throw std::runtime_error("the route leads through another device than " + port_.device);
  }
  set_option(connection.id.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, settings_.ack_timeout);
  owner_.attach(*connection.link, *connection.id);
}

rdma_conn_param Connector::parameters(const void* private_data, size_t bytes) const {
  rdma_conn_param result{};
  result.private_data = private_data;
  result.private_data_len = static_cast<uint8_t>(bytes);
  result.responder_resources = reads_in_flight_;
  result.initiator_depth = reads_in_flight_;
  result.retry_count = kRetries;
  result.rnr_retry_count = kWaitForReceiver;
  return result;
}

}  // namespace sm_ll::openib
