// All that a rank keeps per peer.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>

#include "btl_openib/address.hpp"
#include "btl_openib/buffers.hpp"
#include "btl_openib/work.hpp"
#include "mca/compat/send_gate.hpp"

namespace sm_ll::openib {

using Endpoint = mca_btl_base_endpoint_t;

// A queue pair stops while its peer has no free receive buffer. Windows have their own, which carries no
// messages, so that they keep working when the target is outside MPI.
enum class Purpose : uint8_t { messages, windows };

// Our end of one reliable connection. The transport's lock guards all but the constants.
struct Link {
  Link(Endpoint& to, Purpose use) : peer(to), purpose(use) {}

  Endpoint& peer;
  const Purpose purpose;

  bool dialled = false;
  bool attached = false;         // It has a queue pair, perhaps not connected yet.
  bool departed = false;         // The peer has said goodbye.
  bool stalled = false;          // It is in the sender's list of links that wait for others' buffers.
  ibv_qp* queue_pair = nullptr;  // set once connected
  uint32_t inline_bytes = 0;

  uint32_t in_flight = 0;    // entries of the send queue in use
  uint32_t unsignalled = 0;  // the newest of those, which no completion covers yet
  Share share{};
  WorkQueue backlog;

  bool awaits_completion() const { return in_flight != unsignalled; }
};

}  // namespace sm_ll::openib

struct mca_btl_base_endpoint_t {
  sm_ll::openib::RankName name;
  std::string host;
  std::optional<sm_ll::openib::Address> address;  // set once; a peer may connect before we have looked it up
  sm_ll::mca::SendGate::PeerState gate;
  std::array<std::unique_ptr<sm_ll::openib::Link>, 2> links;  // by Purpose; made on first use
};
