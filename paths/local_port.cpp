#include "paths/local_port.hpp"

#include <infiniband/verbs.h>

#include <random>

#include "paths/log.hpp"

namespace sm_ll::paths {
namespace {

constexpr std::chrono::milliseconds kPollPeriod{500};
constexpr std::uint64_t kSaWellKnownGuid = 0x0200000000000002;

PortState read_state(const PortName& name) {
  umad_port_t port{};
  errno = -umad_get_port(name.device.c_str(), name.number, &port);
  checked(-errno, "cannot read the state of " + name.text());
  PortState state{.gid = {port.gid_prefix, port.port_guid},
                  .lid = static_cast<std::uint16_t>(port.base_lid),
                  .sm_lid = static_cast<std::uint16_t>(port.sm_lid),
                  .lmc = static_cast<std::uint8_t>(port.lmc),
                  .sm_sl = static_cast<std::uint8_t>(port.sm_sl),
                  .active = port.state == kPortActive,
                  .pkeys = {port.pkeys, port.pkeys + port.pkeys_size}};
  umad_release_port(&port);
  return state;
}

ibv_context* open_verbs(const std::string& name) {
  int count = 0;
  ibv_device** devices = ibv_get_device_list(&count);
  if (devices == nullptr) return nullptr;
  ibv_context* context = nullptr;
  for (ibv_device* device : std::span(devices, static_cast<std::size_t>(count))) {
    if (name == ibv_get_device_name(device)) context = ibv_open_device(device);
  }
  ibv_free_device_list(devices);
  if (context != nullptr) fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
  return context;
}

// The virtual ports of an adapter share one LID, and only a global route header tells them apart.
bool needs_grh(ibv_context* device, const PortName& name) {
  if (device == nullptr) return false;
  ibv_port_attr port{};
  errno = ibv_query_port(device, static_cast<std::uint8_t>(name.number), &port);
  checked(errno == 0 ? 0 : -1, "cannot query " + name.text());
  return (port.flags & IBV_QPF_GRH_REQUIRED) != 0;
}

}  // namespace

std::vector<PortName> infiniband_ports() {
  umad_init();
  std::array<char[UMAD_CA_NAME_LEN], UMAD_MAX_DEVICES> names{};
  const int count = umad_get_cas_names(names.data(), UMAD_MAX_DEVICES);
  std::vector<PortName> ports;
  for (const char* name : std::span(names).first(static_cast<std::size_t>(std::max(count, 0)))) {
    umad_ca_t device{};
    if (umad_get_ca(name, &device) < 0) continue;
    for (const umad_port_t* port : device.ports) {
      if (port != nullptr && std::string_view(port->link_layer) != "Ethernet")
        ports.push_back({name, port->portnum});
    }
    umad_release_ca(&device);
  }
  return ports;
}

void LocalPort::CloseDevice::operator()(ibv_context* device) const { ibv_close_device(device); }

LocalPort::LocalPort(PortName name, TableWriter& writer, PortCache::Answer answer)
    : name_(std::move(name)),
      verbs_(open_verbs(name_.device)),
      channel_(name_),
      needs_grh_(needs_grh(verbs_.get(), name_)),
      sa_agent_(channel_.register_class(UMAD_CLASS_SUBN_ADM)),
      last_id_(std::random_device()()),
      cache_(writer, *this, std::move(answer), last_id_) {
  const Time now = Clock::now();
  if (!verbs_) {
    port_agent_ = channel_.register_class(UMAD_CLASS_SUBN_DIRECTED_ROUTE);
    channel_.register_class(
        UMAD_CLASS_SUBN_LID_ROUTED);  // ibsim crashes on a packet of a class with no agent
    next_poll_ = now;
  }
  cache_.on_port_state(read_state(name_), now);
  channel_.start_receiving();
}

// Else the SM would go on sending Reports, and repeating them, to nobody.
LocalPort::~LocalPort() {
  if (!cache_.status().subscribed) return;
  for (const std::uint16_t trap : {kTrapInService, kTrapOutOfService}) {
    LocalPort::send({Query::Kind::kUnsubscribe, {}, trap});
  }
  // Closing the port cancels what it has not yet sent.
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
}

std::vector<int> LocalPort::descriptors() const {
  if (verbs_) return {channel_.descriptor(), verbs_->async_fd};
  return {channel_.descriptor()};
}

PortStatus LocalPort::status() const {
  PortStatus status = cache_.status();
  name_.text().copy(status.name.data(), status.name.size() - 1);
  return status;
}

Time LocalPort::advance(Time now) {
  if (verbs_) take_verbs_events(now);
  for (const Packet& packet : channel_.take()) on_packet(packet, now);
  if (next_poll_ <= now) {
    next_poll_ = now + kPollPeriod;
    polled_ = cache_.port();
    ask_port(UMAD_SM_ATTR_PORT_INFO, static_cast<std::uint32_t>(name_.number));
  }
  log_sa_state(now);
  return std::min(next_poll_, cache_.advance(now));
}

void LocalPort::log_sa_state(Time now) {
  const bool down = cache_.sa_is_down(now);
  if (std::exchange(sa_was_down_, down) == down) return;
  if (!down) return log_line(name_.text() + ": no longer leaving misses to rdma_cm");
  log_line(name_.text() + ": the SA at LID " + std::to_string(cache_.port().sm_lid) +
           " has been silent or busy for " + std::to_string(SaHealth::kDownAfter.count()) +
           " s, so misses go to rdma_cm; check it with sminfo and saquery");
}

QueryId LocalPort::send(const Query& query) {
  channel_.send(sa_agent_, sa_address(), encode_query(query, ++last_id_), kMaxReplyTime);
  return last_id_;
}

ib_mad_addr_t LocalPort::sa_address() const {
  const PortState& port = cache_.port();
  ib_mad_addr_t sa{};
  sa.qpn = htobe32(1);
  sa.qkey = htobe32(UMAD_QKEY);
  sa.lid = htobe16(port.sm_lid);
  sa.sl = port.sm_sl;
  if (const auto pkey = port.own_pkey(kDefaultPkey)) {
    sa.pkey_index = static_cast<std::uint16_t>(std::ranges::find(port.pkeys, *pkey) - port.pkeys.begin());
  }
  if (needs_grh_) {
    sa.grh_present = 1;
    sa.ib_gid = std::bit_cast<umad_gid>(Gid{port.gid.prefix, htobe64(kSaWellKnownGuid)});
  }
  return sa;
}

void LocalPort::on_packet(const Packet& packet, Time now) {
  const auto header = read_at<umad_hdr>(packet.mad);
  const bool response = (header.method & UMAD_METHOD_RESP_MASK) != 0;
  if (header.mgmt_class != UMAD_CLASS_SUBN_ADM) {
    if (packet.undelivered) return;
    if (header.method == UMAD_METHOD_GET) decline(packet);
    if (response && id_of(header) == port_query_) on_port_reply(read_at<umad_smp>(packet.mad), now);
  } else if (packet.undelivered) {
    if (!response) cache_.on_reply({id_of(header), Reply::Status::kSilent, {}}, now);
  } else if (response) {
    cache_.on_reply(decode_reply(packet.mad), now);
  } else if (header.method == UMAD_METHOD_REPORT && be16toh(header.attr_id) == UMAD_ATTR_NOTICE) {
    on_report(packet, now);
  }
}

void LocalPort::on_report(const Packet& packet, Time now) {
  auto receipt = read_at<umad_sa_packet>(packet.mad);
  receipt.mad_hdr.method = UMAD_METHOD_REPORT_RESP;
  ib_mad_addr_t sender = packet.peer;
  sender.qkey = htobe32(UMAD_QKEY);
  channel_.send(sa_agent_, sender, receipt);
  cache_.on_notice(decode_notice(packet.mad), now);
}

// ibsim sends Reports only to a client that it takes for an SM, and the real SM then waits for that
// client's SMInfo for ever. Say "unsupported", as the kernel would have.
void LocalPort::decline(const Packet& packet) {
  auto reply = read_at<umad_smp>(packet.mad);
  const bool directed = reply.mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
  reply.method = UMAD_METHOD_GET_RESP;
  reply.status = htobe16(directed ? UMAD_STATUS_ATTR_NOT_SUPPORTED | int{UMAD_SMP_DIRECTION}
                                  : UMAD_STATUS_ATTR_NOT_SUPPORTED);
  channel_.send(port_agent_, packet.peer, reply);
}

void LocalPort::take_verbs_events(Time now) {
  bool changed = false;
  bool new_sm = false;
  for (ibv_async_event event{}; ibv_get_async_event(verbs_.get(), &event) == 0;) {
    ibv_ack_async_event(&event);
    if (event.event_type == IBV_EVENT_DEVICE_FATAL) throw std::runtime_error(name_.device + " has failed");
    if (event.element.port_num != name_.number) continue;  // with no queues, all other events are of a port
    changed = true;
    // The port may have gone down and come up again with no change that its state would show.
    new_sm |= event.event_type == IBV_EVENT_CLIENT_REREGISTER || event.event_type == IBV_EVENT_SM_CHANGE ||
              event.event_type == IBV_EVENT_PORT_ACTIVE;
  }
  if (changed) cache_.on_port_state(read_state(name_), now);
  if (new_sm) cache_.on_new_sm(now);
}

void LocalPort::ask_port(std::uint16_t attribute, std::uint32_t modifier) {
  ib_mad_addr_t self{};
  self.lid = 0xffff;
  port_query_ = ++last_id_;
  channel_.send(port_agent_, self, encode_local_get(attribute, modifier, port_query_), kPollPeriod);
}

void LocalPort::on_port_reply(const umad_smp& reply, Time now) {
  if ((be16toh(reply.status) & ~UMAD_SMP_DIRECTION) != 0) return;
  std::uint32_t next_block = 0;
  if (be16toh(reply.attr_id) == UMAD_SM_ATTR_PORT_INFO) {
    decode_port_info(reply, polled_);
  } else {
    decode_pkey_block(reply, polled_);
    next_block = be32toh(reply.attr_mod) + 1;
  }
  if (next_block * kPkeysInBlock < polled_.pkeys.size()) return ask_port(UMAD_SM_ATTR_PKEY_TABLE, next_block);
  cache_.on_port_state(polled_, now);
}

}  // namespace sm_ll::paths
