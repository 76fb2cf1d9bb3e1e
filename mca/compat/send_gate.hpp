// When a BTL with a bounded pool may refuse ob1. Refusing has two traps:
//  - ob1 retries a refused ACK, FIN or PUT only after some later completion, which may never come.
//  - Later sends overtake a refused one, and after 65,536 of them ob1's sequence number aliases.
#pragma once

#include <cstddef>
#include <cstdint>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// True for an alloc (or, in Open MPI 5, a sendi) that must succeed: hold the message in private memory if
// need be, and send it from progress. ACK and PUT ask for a callback; FIN is shorter than any header that
// opens a message. The first fragments of large messages also carry SIGNAL, but ob1 does retry those.
// The later fragments of a large message ask for a callback too. Refusing one would end ob1's round of
// retries early, and so move a refused send behind all later ones; ob1 has at most three per message under
// way.
inline bool must_not_refuse(size_t size, uint32_t flags) {
  constexpr size_t kShortestRendezvousHeader = 32;
  return (flags & MCA_BTL_DES_FLAGS_SIGNAL) != 0 &&
         ((flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0 || size < kShortestRendezvousHeader);
}

// One per BTL module. After a refusal it keeps refusing that peer until the next progress call, in which
// ob1 retries its queue in order. The caller serialises access.
class SendGate {
 public:
  // Lives in the endpoint.
  struct PeerState {
    uint64_t refused_in_round = 0;
  };

  // Runs `reserve`, which returns something falsy if there is no room, unless the peer is held back.
  template <class Reserve>
  auto admit(PeerState& peer, Reserve&& reserve) -> decltype(reserve()) {
    if (peer.refused_in_round == round_) return {};
    auto reserved = reserve();
    if (!reserved) peer.refused_in_round = round_;
    return reserved;
  }

  // Call from the component's progress function, and from nowhere else.
  void next_round() { ++round_; }

 private:
  uint64_t round_ = 1;
};

}  // namespace sm_ll::mca
