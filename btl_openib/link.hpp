// All that a rank keeps per peer. The link table's lock guards all but the constants.
#pragma once

#include <boost/intrusive/list.hpp>

#include "btl_openib/address.hpp"
#include "btl_openib/buffers.hpp"
#include "btl_openib/work.hpp"
#include "mca/compat/send_gate.hpp"
#include "paths/posix.hpp"

namespace sm_ll::openib {

using Endpoint = mca_btl_base_endpoint_t;

// Work that is posted in order: a peer's messages, or the operations on its windows.
struct Channel : boost::intrusive::list_base_hook<> {  // in the sender's list, while it waits for buffers
  explicit Channel(Endpoint& to) : peer(to) {}

  Endpoint& peer;
  WorkQueue backlog;
  Share share{};
  uint32_t posted = 0;     // wraps around
  bool abandoned = false;  // The peer went while we were in MPI_Finalize.
};

// What a link knows of its present connection. It starts afresh with each.
struct LinkState {
  ibv_qp* queue_pair = nullptr;  // set once connected
  uint64_t last_used = 0;        // by the sender's count
  paths::Time since;             // of connecting, then of closing
  uint32_t oldest = 0;           // All that its channel posted here before this count has arrived.
  uint16_t inline_bytes = 0;
  uint8_t in_flight = 0;    // entries of the send queue in use
  uint8_t unsignalled = 0;  // the newest of those, which no completion covers yet
  bool dialled = false;
  bool closing = false;  // It takes no more work.
  bool close_sent = false;
  bool close_received = false;
  bool hung_up = false;

  bool is_open() const { return queue_pair != nullptr && !closing; }
  bool awaits_completion() const { return in_flight != unsignalled; }
};

// Our end of one lane to a peer, whose connections come and go.
struct Link : LinkEnd, LinkState {
  Link(Peer& to, Lane which, Channel& source) : LinkEnd{to, which}, channel(source) {}

  Channel& channel;
};

}  // namespace sm_ll::openib

struct mca_btl_base_endpoint_t : sm_ll::openib::Peer {
  using Channel = sm_ll::openib::Channel;
  using Lane = sm_ll::openib::Lane;
  using Link = sm_ll::openib::Link;

  sm_ll::mca::SendGate::PeerState gate;
  Channel messages{*this};
  Channel windows{*this};
  std::array<Link, 3> links{
      {{*this, Lane::small, messages}, {*this, Lane::large, messages}, {*this, Lane::windows, windows}}};

  Link& link(Lane lane) { return links[static_cast<size_t>(lane)]; }
};
