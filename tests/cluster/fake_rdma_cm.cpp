#include "tests/cluster/fake_rdma_cm.hpp"

#include <fcntl.h>
#include <rdma/rdma_cma.h>

#include <algorithm>
#include <deque>
#include <map>
#include <string>

namespace sm_ll::openib::fake {
namespace {

constexpr int kStaleConnection = 10;
constexpr int kInvalidService = 8;
constexpr int kConsumerRejection = 28;

struct Id : rdma_cm_id {
  uint16_t service = 0;  // that it listens on, or calls
  Id* other_end = nullptr;
  bool is_connected = false;
};

struct Event : rdma_cm_event {
  std::string data;
};

struct Channel : rdma_event_channel {
  std::deque<Event> events;
};

std::map<uint16_t, Id*> listeners;
std::map<Id*, paths::Time> dropped_calls;
uint16_t last_service = 0;

Id& of(rdma_cm_id* id) { return *static_cast<Id*>(id); }
std::deque<Event>& events_of(const Id& id) { return static_cast<Channel*>(id.channel)->events; }

int raise(Id& id, rdma_cm_event_type type, int status = 0, const void* data = "", size_t bytes = 0) {
  events_of(id).push_back({{&id, nullptr, type, status}, {static_cast<const char*>(data), bytes}});
  return 0;
}

void hang_up(Id& id, const void* data = "", size_t bytes = 0) {
  Id* other = std::exchange(id.other_end, nullptr);
  if (other == nullptr) return;
  other->other_end = nullptr;
  if (id.is_connected) {
    raise(*other, RDMA_CM_EVENT_DISCONNECTED);
  } else if (other->service != 0 || other->qp != nullptr) {  // A request that is only parked hears nothing.
    raise(*other, RDMA_CM_EVENT_REJECTED, kConsumerRejection, data, bytes);
  }
}

}  // namespace

void pass_time(paths::Duration step) {
  fabric.now += step;
  fabric.unreachable_calls += std::erase_if(dropped_calls, [](const auto& call) {
    return fabric.now >= call.second && raise(*call.first, RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT) == 0;
  });
}

extern "C" {

rdma_event_channel* rdma_create_event_channel() {
  static const int descriptor = open("/dev/null", O_RDONLY | O_CLOEXEC);
  return new Channel{{descriptor}, {}};
}

void rdma_destroy_event_channel(rdma_event_channel* channel) { delete static_cast<Channel*>(channel); }

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context, rdma_port_space /*space*/) {
  *id = new Id{{nullptr, channel, context}};
  return 0;
}

int rdma_destroy_id(rdma_cm_id* id) {
  hang_up(of(id));
  dropped_calls.erase(&of(id));
  std::erase_if(events_of(of(id)), [&](const Event& event) { return event.id == id; });
  if (const auto found = listeners.find(of(id).service); found != listeners.end() && found->second == id) {
    listeners.erase(found);
    while (!events_of(of(id)).empty()) rdma_destroy_id(events_of(of(id)).front().id);
  }
  delete &of(id);
  return 0;
}

void rdma_destroy_qp(rdma_cm_id* id) { delete std::exchange(id->qp, nullptr); }
int rdma_set_option(rdma_cm_id* /*id*/, int /*level*/, int /*name*/, void* /*value*/, size_t /*bytes*/) {
  return 0;
}
int rdma_bind_addr(rdma_cm_id* /*id*/, sockaddr* /*address*/) { return 0; }
__be16 rdma_get_src_port(rdma_cm_id* id) { return of(id).service; }

int rdma_listen(rdma_cm_id* id, int /*backlog*/) {
  listeners[of(id).service = ++last_service] = &of(id);
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* /*source*/, sockaddr* destination, int /*milliseconds*/) {
  of(id).service = reinterpret_cast<sockaddr_in6*>(destination)->sin6_port;
  return raise(of(id), RDMA_CM_EVENT_ADDR_RESOLVED);
}

int rdma_resolve_route(rdma_cm_id* id, int /*milliseconds*/) {
  return raise(of(id), RDMA_CM_EVENT_ROUTE_RESOLVED);
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* parameters) {
  fabric.calls.push_back(fabric.now);
  const auto listener = listeners.find(of(id).service);
  if (listener == listeners.end()) return raise(of(id), RDMA_CM_EVENT_REJECTED, kInvalidService);
  if (fabric.rejections-- > 0) return raise(of(id), RDMA_CM_EVENT_REJECTED, kStaleConnection);
  if (events_of(*listener->second).size() >= kBacklog) {
    dropped_calls[&of(id)] = fabric.now + kCallLifetime;
    return 0;
  }
  of(id).other_end = new Id{{nullptr, listener->second->channel}, 0, &of(id)};
  return raise(*of(id).other_end, RDMA_CM_EVENT_CONNECT_REQUEST, 0, parameters->private_data,
               parameters->private_data_len);
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* parameters) {
  errno = EINVAL;
  if (of(id).other_end == nullptr) return -1;
  return raise(*of(id).other_end, RDMA_CM_EVENT_ESTABLISHED, 0, parameters->private_data,
               parameters->private_data_len);
}

int rdma_reject(rdma_cm_id* id, const void* data, uint8_t bytes) {
  hang_up(of(id), data != nullptr ? data : "", bytes);
  return 0;
}

int rdma_disconnect(rdma_cm_id* id) {
  hang_up(of(id));
  return raise(of(id), RDMA_CM_EVENT_DISCONNECTED);
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** result) {
  std::deque<Event>& events = static_cast<Channel*>(channel)->events;
  if (events.empty()) return -1;
  auto* event = new Event(std::move(events.front()));
  events.pop_front();
  event->param.conn = {event->data.data(), static_cast<uint8_t>(event->data.size())};
  // The caller confirms the connection as it takes this event.
  if (Id& id = of(event->id);
      event->event == RDMA_CM_EVENT_ESTABLISHED && !id.is_connected && id.other_end != nullptr) {
    id.is_connected = id.other_end->is_connected = true;
    raise(*id.other_end, RDMA_CM_EVENT_ESTABLISHED);
  }
  *result = event;
  return 0;
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  delete static_cast<Event*>(event);
  return 0;
}

}  // extern "C"
}  // namespace sm_ll::openib::fake
