// The steps of one call, at either end, and what follows when one fails.
#include <algorithm>
#include <cstring>

#include "btl_openib/connector.hpp"
#include "btl_openib/counters.hpp"

namespace sm_ll::openib {
namespace {

using namespace std::chrono_literals;

constexpr int kResolveMilliseconds = 5000;
constexpr auto kRouteReviewInterval = 1s;
constexpr paths::Duration kMaxRouteTrust = 30s;
constexpr paths::Duration kFirstBackOff = 20ms;
constexpr paths::Duration kMaxBackOff = 5s;
constexpr uint8_t kTriesWithoutListener = 3;  // A stale route may have led to another host.

constexpr uint8_t kRetries = 6;          // Soft-RoCE reads 7 as "for ever".
constexpr uint8_t kWaitForReceiver = 7;  // for ever: a peer may compute for hours

// Reasons for a rejection, from the InfiniBand specification.
constexpr int kInvalidService = 8;
constexpr int kInvalidGid = 12;
constexpr int kInvalidLid = 13;

template <class Data>
Data private_data(const rdma_cm_event& event) {
  Data data;
  if (event.param.conn.private_data_len >= sizeof data) {
    std::memcpy(&data, event.param.conn.private_data, sizeof data);
  }
  return data;
}

std::string event_text(rdma_cm_event_type type, int status) {
  return std::string(rdma_event_str(type)) + ", " +
         (status < 0 ? std::generic_category().message(-status) : "status " + std::to_string(status));
}

const paths::PathKey& path_of(const LinkEnd& link) { return link.peer.contact->path; }

}  // namespace

void Connector::resolve(Connection& connection) {
  const paths::PathKey& path = path_of(*connection.link);
  SocketAddress source = socket_address(port_, path.source, path.pkey, 0);
  SocketAddress destination =
      socket_address(port_, path.destination, path.pkey, connection.link->peer.contact->listener.service_be);
  connection.id = new_id(channel_.get(), &connection);
  // On RoCE the kernel derives the Ethernet priority from this.
  if (const auto& value = settings_.route.traffic_class) {
    set_option(*connection.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, *value);
  }
  // Waiting for room, or below for the cache, is not the peer's silence.
  connection.silent_since = connection.silent_since.value_or(connection.since) + (now_ - connection.since);
  enter(connection, Stage::resolving);
  if (rdma_resolve_addr(connection.id.get(), &source.any, &destination.any, kResolveMilliseconds) != 0) {
    on_setback(connection, {failure_of("rdma_resolve_addr", errno), Setback::Kind::no_path});
  }
}

paths::Lookup Connector::look_up(const Connection& connection) {
  const paths::PathKey& path = path_of(*connection.link);
  if (misses_.contains(path)) return {};
  // Where LMC gives two ports several paths, the pairs of ranks spread over them.
  const paths::Lookup found = paths_.lookup(path, settings_.self.rank + connection.link->peer.name.rank);
  if (found.outcome != paths::Outcome::kHit && found.outcome != paths::Outcome::kPending)
    misses_[path] = now_;
  return found;
}

void Connector::find_route(Connection& connection) {
  if (connection.attempt.amended_route) return set_route(connection, *connection.attempt.amended_route);
  const paths::Lookup found = look_up(connection);
  if (connection.stage == Stage::awaiting_path) *connection.silent_since += now_ - connection.since;
  if (found.outcome == paths::Outcome::kPending) return enter(connection, Stage::awaiting_path);
  if (found.outcome == paths::Outcome::kHit) {
    connection.attempt.cached_route = found.record;
    return set_route(connection, amended(found.record, path_of(*connection.link).pkey, settings_.route));
  }
  enter(connection, Stage::routing);
  if (rdma_resolve_route(connection.id.get(), kResolveMilliseconds) != 0) {
    on_setback(connection, {failure_of("rdma_resolve_route", errno)});
  }
}

void Connector::set_route(Connection& connection, const paths::PathRecord& record) {
  constexpr uint32_t kUse = IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
  ibv_path_data route{kUse, 0, record.as<ibv_path_record>()};
  enter(connection, Stage::routing);
  if (rdma_set_option(connection.id.get(), RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, &route, sizeof route) != 0) {
    on_setback(connection, {failure_of("rdma_set_option", errno), Setback::Kind::no_path});
  }
}

void Connector::on_route(Connection& connection) {
  Attempt& attempt = connection.attempt;
  const LinkEnd& link = *connection.link;
  if (!attempt.cached_route && !attempt.amended_route && connection.id->route.num_paths > 0) {
    const paths::PathRecord found = record_of(*connection.id->route.path_rec);
    const paths::PathRecord wanted = amended(found, path_of(link).pkey, settings_.route);
    if (wanted != found) {  // An id takes a route only once.
      attempt.amended_route = wanted;
      return resolve(connection);
    }
  }
  if (!create_queue_pair(connection)) return;
  Hello hello{0, static_cast<uint16_t>(link.lane), settings_.self, link.peer.contact->listener.password};
  settings_.host.copy(hello.host.data(), hello.host.size());
  rdma_conn_param request = parameters(&hello, sizeof hello);
  enter(connection, Stage::calling);
  connection.retry_at = now_ + kRouteReviewInterval;
  if (rdma_connect(connection.id.get(), &request) != 0) {
    on_setback(connection, {failure_of("rdma_connect", errno), Setback::Kind::no_path});
  }
}

void Connector::review(Connection& connection) {
  if (connection.stage == Stage::backing_off) {
    if (now_ >= connection.retry_at) enter(connection, Stage::queued);
  } else if (outgoing_.size() > max_outgoing()) {  // The limit has fallen.
    release(connection);
    enter(connection, Stage::queued);
  } else if (connection.stage == Stage::awaiting_path) {
    find_route(connection);
  } else if (now_ - *connection.silent_since >= settings_.patience) {
    on_setback(connection, {"no answer"});
  } else if (connection.stage == Stage::calling && connection.attempt.cached_route &&
             now_ >= connection.retry_at) {
    review_route(connection);
  }
}

// A stale route and a busy callee are equally silent, so the call stands until the record has changed.
// Looking costs the subnet administrator nothing; doubting costs it one query.
void Connector::review_route(Connection& connection) {
  Attempt& attempt = connection.attempt;
  connection.retry_at = now_ + kRouteReviewInterval;
  if (now_ - connection.since >= std::min(settings_.patience / 10, kMaxRouteTrust) &&
      !std::exchange(attempt.doubts_route, true)) {
    paths_.report_failure(path_of(*connection.link));
  }
  const paths::Lookup found = look_up(connection);
  if (found.outcome == paths::Outcome::kHit && found.record != attempt.cached_route) {
    on_setback(connection, {"the route has changed"});
  }
}

void Connector::accept(Connection& connection) {
  enter(connection, Stage::accepting);
  if (!create_queue_pair(connection)) return;
  const Reply reply{listener_.answer};
  rdma_conn_param acceptance = parameters(&reply, sizeof reply);
  acceptance.initiator_depth = std::min(reads_in_flight_, connection.attempt.initiator_depth);
  acceptance.responder_resources = std::min(reads_in_flight_, connection.attempt.responder_resources);
  // This fails if the caller has withdrawn already.
  if (rdma_accept(connection.id.get(), &acceptance) != 0) {
    on_setback(connection, {failure_of("rdma_accept", errno)});
  }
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

void Connector::serve_events() {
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
      on_event(*connection, event.event, event.status, reply);
    } else {
      disconnecting_.erase(event.id);
    }
  }
}

void Connector::on_request(ConnectionId id, const rdma_conn_param& offer, const Hello& hello) {
  if (!same_secret(hello.password, listener_.password) || hello.lane >= kLaneNames.size()) {
    rdma_reject(id.get(), nullptr, 0);
    return;
  }
  const std::string_view host(hello.host.data(), strnlen(hello.host.data(), hello.host.size()));
  LinkEnd& link = owner_.link_from(hello.caller, host, static_cast<Lane>(hello.lane));
  dial(link);
  Connection& connection = connections_.at(&link);
  connection.silent_since.reset();
  // When calls cross, the lower rank's stands.
  if (connection.stage == Stage::connected || connection.stage == Stage::accepting ||
      (connection.stage == Stage::calling && settings_.self < hello.caller)) {
    connection.silent_since = now_;
    const Reply reply{listener_.answer};
    rdma_reject(id.get(), &reply, sizeof reply);
    return;
  }
  release(connection);
  id->context = &connection;
  connection.id = std::move(id);
  connection.attempt.initiator_depth = offer.initiator_depth;
  connection.attempt.responder_resources = offer.responder_resources;
  enter(connection, Stage::parked);
}

void Connector::on_event(Connection& connection, rdma_cm_event_type type, int status, const Reply& reply) {
  if (type == RDMA_CM_EVENT_TIMEWAIT_EXIT || type == RDMA_CM_EVENT_ADDR_CHANGE) return;
  if (connection.stage == Stage::connected) return disconnect(connection, false);
  const bool answered = connection.stage == Stage::calling &&
                        same_secret(reply.answer, connection.link->peer.contact->listener.answer);
  switch (type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      return find_route(connection);
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      return on_route(connection);
    case RDMA_CM_EVENT_ESTABLISHED:
      if (answered || connection.stage == Stage::accepting) return on_established(connection);
      return on_setback(connection,
                        {"the process that answered is not that rank", Setback::Kind::no_listener});
    case RDMA_CM_EVENT_REJECTED:
      return on_rejection(connection, status, answered);
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
      return on_setback(connection, {event_text(type, status),
                                     status == -ETIMEDOUT ? Setback::Kind::passing : Setback::Kind::no_path});
    default:
      return on_setback(connection, {event_text(type, status)});
  }
}

void Connector::on_rejection(Connection& connection, int reason, bool answered) {
  if (answered) connection.silent_since.reset();
  if (reason == kInvalidService) {
    return on_setback(connection,
                      {"that process has ended or called MPI_Finalize", Setback::Kind::no_listener});
  }
  const bool misrouted = reason == kInvalidGid || reason == kInvalidLid;
  on_setback(connection, {event_text(RDMA_CM_EVENT_REJECTED, reason),
                          misrouted ? Setback::Kind::no_path : Setback::Kind::passing});
}

void Connector::on_established(Connection& connection) {
  const bool cached = connection.attempt.cached_route.has_value();
  const char* origin = connection.stage == Stage::accepting ? "peer" : cached ? "cache" : "rdma_cm";
  if (cached) ++counters.cached_routes;
  enter(connection, Stage::connected);
  owner_.established(*connection.link, *connection.id->qp, origin);
}

void Connector::on_setback(Connection& connection, const Setback& setback) {
  if (connection.attempt.cached_route && setback.kind != Setback::Kind::passing) {
    paths_.report_failure(path_of(*connection.link));
  }
  release(connection);
  if (!owner_.is_needed(*connection.link)) return forget(connection);

  // A subnet manager knows no path only while it sweeps, and a listener that has gone stays gone.
  const paths::Duration silence = now_ - connection.silent_since.value_or(now_);
  if (silence >= (setback.kind == Setback::Kind::no_path ? settings_.patience / 10 : settings_.patience)) {
    const paths::PathKey& path = path_of(*connection.link);
    return give_up(connection,
                   setback.reason + ". Tried for " + std::to_string(silence / 1s) + " s from " +
                       to_text(path.source) + " to " + to_text(path.destination) + " with P_Key " +
                       pkey_text(path.pkey) +
                       ". Both ports must be on one fabric and in one partition: see btl_openib_if_include "
                       "and btl_openib_pkey. btl_openib_connect_timeout sets the time.");
  }
  connection.failures = std::min<uint8_t>(connection.failures + 1, 16);
  if (setback.kind == Setback::Kind::no_listener && ++connection.listener_misses >= kTriesWithoutListener) {
    return give_up(connection, setback.reason);
  }
  const paths::Duration longest = std::min(kFirstBackOff * (1 << connection.failures), kMaxBackOff);
  connection.retry_at = now_ + longest * std::uniform_int_distribution(250, 1000)(jitter_) / 1000;
  enter(connection, Stage::backing_off);
}

void Connector::give_up(Connection& connection, const std::string& reason) {
  owner_.failed(*connection.link, reason);  // Say why before the peer, seeing us give up, says less.
  forget(connection);
}

}  // namespace sm_ll::openib
