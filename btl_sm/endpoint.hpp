#pragma once

#include "channel/transport/endpoint.hpp"
#include "mca/compat/send_gate.hpp"

namespace sm_ll::btl {

struct BtlEndpoint {
  Endpoint* peer;
  const opal_proc_t* process;
  mca::SendGate::PeerState gate{};
};

inline BtlEndpoint& endpoint_of(mca_btl_base_endpoint_t* handle) {
  return *reinterpret_cast<BtlEndpoint*>(handle);
}

inline mca_btl_base_endpoint_t* handle_of(const Endpoint& peer) {
  return static_cast<mca_btl_base_endpoint_t*>(peer.btl_endpoint);
}

}  // namespace sm_ll::btl
