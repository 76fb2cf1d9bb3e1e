// Moves large buffers between ranks. The receiver picks the protocol for each transfer:
//  - a pipeline of pieces through the sender's pool, or
//  - CMA, the kernel's single copy.
// Where CMA is allowed, a pipeline needs neither side to stay in MPI: if one stops, the other finishes by
// CMA. The caller holds the node's lock.
#pragma once

#include "channel/rendezvous/outgoing.hpp"

namespace sm_ll {

// A buffer in a peer. It has an address, or a RendezvousSend, or both.
struct RemoteBuffer {
  uint64_t address = 0;
  uint64_t send_id = 0;
  bool wants_cma = false;  // Its owner is short of room, or may not call MPI again until we are done.
};

class RendezvousReceive {
 public:
  Cursor cursor;

  // May be called before Rendezvous::pull returns.
  virtual void on_received() = 0;

 protected:
  ~RendezvousReceive() = default;

 private:
  friend class Rendezvous;
  Endpoint* peer_ = nullptr;
  RemoteBuffer source_;
  size_t bytes_ = 0;
  size_t left_ = 0;
  uint64_t offer_ = 0;
  ProtocolSelector* selector_ = nullptr;  // If it chose the protocol.
  bool is_retry_ = false;  // CMA has failed. The rest is asked for by its address, and then we send the FIN.
};

class Rendezvous final : private Handler, private ProgressCallback {
 public:
  explicit Rendezvous(Node& node) : node_(node) { node.listen(Kind::rendezvous, *this); }

  void pull(Endpoint& peer, const RemoteBuffer& source, size_t bytes, RendezvousReceive& receive);

  // Tells the peer that its send is complete, without taking its data.
  void send_fin(Endpoint& peer, uint64_t send_id);

  Offers& offers() { return offers_; }
  SharedCopy& copier() { return copier_; }

  // Private copies of sends that Open MPI takes for complete, and that their receivers have yet to take.
  size_t copied_bytes = 0;

 private:
  // A pipeline that we can finish alone.
  struct Offered {
    RendezvousReceive* receive;
    uint32_t pieces_seen;  // From its sender, of any transfer.
    Clock::time_point last_piece;
  };

  void receive(Endpoint& from, const Message& message) override;
  int run() override;

  Protocol choose_protocol(RendezvousReceive& receive);
  bool try_cma(RendezvousReceive& receive, bool is_sender_away);
  void send_cts(RendezvousReceive& receive);
  void on_piece(RendezvousReceive& receive, const Message& message);
  bool look_after(Offered& offered, Clock::time_point now);
  void stop_watching(RendezvousReceive& receive);
  void close_offer(RendezvousReceive& receive);

  Node& node_;
  Offers offers_{node_};
  SharedCopy copier_{node_, offers_};
  OutgoingPipelines outgoing_{node_, copier_};
  std::vector<Offered> offered_;
  std::array<RendezvousReceive*, Mailbox::kOffers> by_offer_{};
  uint32_t runs_ = 0;
};

}  // namespace sm_ll
