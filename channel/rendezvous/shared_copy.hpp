// A copy by CMA that is over when it returns. The peer is offered half of it. The caller holds the node's
// lock.
#pragma once

#include "channel/rendezvous/offers.hpp"

namespace sm_ll {

class SharedCopy {
 public:
  SharedCopy(Node& node, Offers& offers) : node_(node), offers_(offers) {}

  // False if the kernel refuses. A selector is told how long our part took.
  bool copy(Endpoint& peer, Direction direction, CopyRange range, ProtocolSelector* selector = nullptr);
  // The same without an offer, for a peer that is away.
  bool copy_alone(Endpoint& peer, Direction direction, CopyRange range);
  // Reads into a buffer that may have gaps. Returns how many bytes it moved.
  size_t read_alone(Endpoint& peer, uint64_t address, Cursor& to, size_t bytes);

  void on_help_request(Endpoint& from, const Message& message);

 private:
  Node& node_;
  Offers& offers_;
};

}  // namespace sm_ll
