// Joins one InfiniBand port to its PortCache: packets, and news of the port itself.
//
// The kernel tells of a new LID, P_Key table or SM by verbs events. A port with no verbs device, such as a
// simulator's, is asked for its state instead, by packets that do not leave the node.
#pragma once

#include <memory>

#include "paths/mad_channel.hpp"
#include "paths/port_cache.hpp"

struct ibv_context;

namespace sm_ll::paths {

// Those of this host, up or down. Ethernet (RoCE) ports have no SA.
std::vector<PortName> infiniband_ports();

class LocalPort : private SaLink {
 public:
  LocalPort(PortName name, TableWriter& writer, PortCache::Answer answer);
  ~LocalPort() override;

  // Call advance() when one of these is readable, and by the time that it last returned.
  std::vector<int> descriptors() const;
  Time advance(Time now);

  PortCache& cache() { return cache_; }
  PortStatus status() const;

 private:
  struct CloseDevice {
    void operator()(ibv_context* device) const;
  };

  QueryId send(const Query& query) override;
  ib_mad_addr_t sa_address() const;
  void log_sa_state(Time now);
  void on_packet(const Packet& packet, Time now);
  void on_report(const Packet& packet, Time now);
  void decline(const Packet& packet);
  void take_verbs_events(Time now);
  void ask_port(std::uint16_t attribute, std::uint32_t modifier);
  void on_port_reply(const umad_smp& reply, Time now);

  PortName name_;
  std::unique_ptr<ibv_context, CloseDevice> verbs_;
  MadChannel channel_;
  bool needs_grh_;
  bool sa_was_down_ = false;
  int sa_agent_;
  int port_agent_ = -1;
  QueryId last_id_;
  QueryId port_query_ = 0;
  PortState polled_;  // put together from several replies
  Time next_poll_ = kNever;
  PortCache cache_;
};

}  // namespace sm_ll::paths
