// The messages of a rendezvous. Its request-to-send belongs to the layer above.
#pragma once

#include "channel/rendezvous/cma.hpp"
#include "channel/transport/message.hpp"

namespace sm_ll {

enum class RendezvousTag : uint8_t {
  cts,            // Cts: send the data in pieces.
  cts_of_buffer,  // The same for a bare address.
  piece,          // The id of the receive.
  offered_piece,  // The serial of the offer, since the receive may be over.
  fin,            // The id of the send: its buffer is no longer needed.
  help,           // HelpRequest.
};

inline constexpr Label label_of(RendezvousTag tag) { return {Kind::rendezvous, tag}; }

struct Cts {
  uint64_t source;  // The id of the send, or the address of the buffer.
  uint64_t bytes;
  uint64_t receive_id;
  uint64_t offer;   // Whoever wins it finishes the transfer. 0 if only the sender can.
  uint64_t target;  // The address of the receive buffer, or 0 if it has gaps.
};

struct HelpRequest {
  uint64_t offer;
  uint64_t helpers_address;
  uint64_t askers_address;
  uint64_t bytes;
  uint64_t helper_reads;
};

}  // namespace sm_ll
