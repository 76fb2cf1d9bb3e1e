#pragma once

#include "channel/peer.hpp"
#include "mca/send_gate.hpp"

namespace sm_ll::btl {

struct Endpoint {
  Peer* peer;
  const opal_proc_t* process;
  mca::SendGate::PeerState gate{};
};

inline Endpoint& endpoint_of(mca_btl_base_endpoint_t* handle) { return *reinterpret_cast<Endpoint*>(handle); }

inline mca_btl_base_endpoint_t* handle_of(const Peer& peer) {
  return static_cast<mca_btl_base_endpoint_t*>(peer.endpoint);
}

}  // namespace sm_ll::btl
