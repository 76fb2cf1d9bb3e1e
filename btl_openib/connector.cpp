// The connector's books, and who gets a queue pair when. connector_calls.cpp has the steps of a call.
#include "btl_openib/connector.hpp"

#include <fcntl.h>
#include <sys/random.h>

#include <algorithm>

#include "btl_openib/counters.hpp"
#include "btl_openib/locked_memory.hpp"

namespace sm_ll::openib {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMaxOutgoing = 128;
constexpr int kMaxReadsInFlight = 16;
constexpr auto kMissLifetime = 1s;
constexpr auto kShortageLifetime = 60s;  // Then the rank tries for its whole share again.

}  // namespace

Connector::Connector(const Port& port, ConnectorSettings settings, LinkOwner& owner)
    : port_(port),
      settings_(std::move(settings)),
      owner_(owner),
      reads_in_flight_(static_cast<uint8_t>(std::min(kMaxReadsInFlight, port.max_reads_in_flight))),
      paths_(settings_.paths_directory),
      jitter_((settings_.self.job + settings_.self.rank + 1) * 2654435761U),
      limit_(settings_.max_queue_pairs) {}

Obstacle Connector::listen() {
  for (Secret* secret : {&listener_.password, &listener_.answer}) {
    if (getentropy(secret->data(), secret->size()) != 0) return failure_of("getentropy", errno);
  }
  channel_.reset(rdma_create_event_channel());
  if (!channel_) return failure_of("rdma_create_event_channel", errno);
  if (fcntl(channel_->fd, F_SETFL, O_NONBLOCK) != 0) return failure_of("fcntl", errno);
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel_.get(), &id, nullptr, RDMA_PS_TCP) != 0)
    return failure_of("rdma_create_id", errno);
  listening_id_.reset(id);

  // A RoCE port has several addresses: listen on the wildcard, for both IP versions. On InfiniBand the kernel
  // hands a listener the calls of every partition.
  const bool infiniband = port_.address.infiniband;
  SocketAddress address =
      socket_address(port_, infiniband ? port_.address.slots[0] : Gid{}, port_.address.pkeys[0], 0);
  int one_version = 0;
  if (!infiniband &&
      rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &one_version, sizeof one_version) != 0) {
    return failure_of("rdma_set_option", errno);
  }
  if (rdma_bind_addr(id, &address.any) != 0) return failure_of("rdma_bind_addr", errno);
  // 0 is the kernel's largest backlog.
  if (rdma_listen(id, 0) != 0) return failure_of("rdma_listen", errno);
  listener_.service_be = rdma_get_src_port(id);
  return {};
}

void Connector::dial(LinkEnd& link) {
  if (!connections_.contains(&link)) add(link);
}

bool Connector::serve(paths::Time now) {
  now_ = now;
  std::erase_if(misses_, [&](const auto& miss) { return now > miss.second + kMissLifetime; });
  if (now > last_shortage_ + kShortageLifetime) limit_ = settings_.max_queue_pairs;
  if (!outgoing_.empty()) paths_.progress();
  serve_events();
  for (List* list : {&outgoing_, &backing_off_}) {
    for (auto next = list->begin(); next != list->end();) review(*next++);
  }
  admit();
  const LinkOwner::Closings closings = owner_.review_closings(shortfall());
  stuck_ = closings.stuck;
  for (LinkEnd* link : closings.finished) disconnect(connections_.at(link), true);
  admit();
  return closings.under_way != 0 || connections_.size() != open_.size();
}

Connector::List& Connector::list_of(Stage stage) {
  switch (stage) {
    case Stage::queued:
      return queued_;
    case Stage::parked:
      return parked_;
    case Stage::backing_off:
      return backing_off_;
    case Stage::accepting:
    case Stage::connected:
      return open_;
    default:
      return outgoing_;
  }
}

Connector::Connection& Connector::add(LinkEnd& link) {
  Connection& connection = connections_[&link];
  connection.link = &link;
  connection.turn = ++turns_;
  queued_.push_back(connection);
  return connection;
}

void Connector::enter(Connection& connection, Stage stage) {
  List& from = list_of(connection.stage);
  List& to = list_of(stage);
  if (&from != &to) to.splice(to.end(), from, from.iterator_to(connection));
  connection.stage = stage;
  connection.since = now_;
  connection.turn = ++turns_;
}

// A call that is withdrawn loses nothing: neither end sends before the caller has confirmed it.
void Connector::release(Connection& connection) {
  if (connection.id && connection.id->qp != nullptr) owner_.detach(*connection.link, *connection.id);
  connection.id.reset();
  connection.attempt = {};
}

void Connector::forget(Connection& connection) {
  release(connection);
  List& list = list_of(connection.stage);
  list.erase(list.iterator_to(connection));
  connections_.erase(connection.link);
}

// Our own calls take half of the limit at most. Otherwise ranks that all call at once would each wait for the
// others to make room.
size_t Connector::max_outgoing() const { return std::min(limit_ / 2, kMaxOutgoing); }

void Connector::admit() {
  while (outgoing_.size() + open_.size() < limit_ + stuck_) {
    const bool may_call = !queued_.empty() && outgoing_.size() < max_outgoing();
    if (may_call && (parked_.empty() || queued_.front().turn < parked_.front().turn)) {
      resolve(queued_.front());
    } else if (!parked_.empty()) {
      accept(parked_.front());
    } else {
      return;
    }
  }
}

// How many connections must close for all that wait to be admitted.
size_t Connector::shortfall() const {
  const size_t calls = std::min(outgoing_.size() + queued_.size(), max_outgoing());
  const size_t wanted = open_.size() + parked_.size() + calls;
  return wanted - std::min(wanted, limit_ + stuck_);
}

// If it fails, the connection has been put back or given up.
bool Connector::create_queue_pair(Connection& connection) {
  if (connection.id->verbs != port_.context) {
    give_up(connection, "the route leads through another device than " + port_.device);
    return false;
  }
  set_option(*connection.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, settings_.ack_timeout);
  const int error = owner_.attach(*connection.link, *connection.id);
  if (error == 0) {
    starved_since_.reset();
    return true;
  }

  const auto has_queue_pair = [](const Connection& other) { return other.id && other.id->qp != nullptr; };
  const auto held = static_cast<size_t>(std::ranges::count_if(open_, has_queue_pair) +
                                        std::ranges::count_if(outgoing_, has_queue_pair));
  // Another rank of the node may just have taken the one that we gave back.
  if (!starved_since_) starved_since_ = now_;
  if (held < kMinQueuePairs && now_ - *starved_since_ >= settings_.patience / 10) {
    give_up(connection, failure_of("rdma_create_qp", error) +
                            ". The device or the rank's cgroup may be out of queue pairs." +
                            locked_memory_advice(counters.buffer_bytes + counters.registered_bytes));
    return false;
  }
  // The device, the cgroup or the locked memory allows no more, so make do with these.
  limit_ = std::min(limit_, std::max<size_t>(held, kMinQueuePairs));
  last_shortage_ = now_;
  stuck_ = 0;
  on_setback(connection, {failure_of("rdma_create_qp", error)});
  return false;
}

void Connector::disconnect(Connection& connection, bool awaits_reply) {
  owner_.hang_up(*connection.link);
  const bool sent = rdma_disconnect(connection.id.get()) == 0;
  owner_.detach(*connection.link, *connection.id);
  if (sent && awaits_reply) {
    connection.id->context = nullptr;
    disconnecting_.emplace(connection.id.get(), std::move(connection.id));
  }
  forget(connection);
}

}  // namespace sm_ll::openib
