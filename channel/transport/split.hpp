// The last resort of a message that has no rendezvous to fall back on. When other peers, outside MPI perhaps,
// hold all the room for bodies, it goes in as many fragments as it takes.
#pragma once

#include <functional>

#include "channel/transport/sender.hpp"

namespace sm_ll {

// Whether waiting for this peer would bring no room for a body.
inline bool holds_no_body(const Endpoint& peer) { return peer.holdings.lines + peer.holdings.blocks == 0; }

// One for each message that waits.
class Splitter {
 public:
  // Sends the message whole if it can. False until all of it has gone.
  bool try_send(Endpoint& to, Label label, std::span<const std::byte> head, std::span<const std::byte> body,
                Priority priority);

 private:
  bool has_begun_ = false;
  size_t sent_ = 0;
};

// For TransportTag::split_start and split_piece. Calls deliver(message) after the last piece.
void reassemble(Endpoint& from, const Message& part, const std::function<void(const Message&)>& deliver);

}  // namespace sm_ll
