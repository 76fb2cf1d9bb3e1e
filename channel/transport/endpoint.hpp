// All that a rank keeps about one other process on its node. It is private memory.
#pragma once

#include <memory>
#include <optional>

#include "channel/bootstrap/modex_record.hpp"
#include "channel/progress/callbacks.hpp"
#include "channel/rendezvous/cma.hpp"
#include "channel/rendezvous/protocol_selector.hpp"
#include "channel/transport/distance.hpp"
#include "channel/transport/mailbox.hpp"
#include "queues/pair_order.hpp"

namespace sm_ll {

class Sender;
struct Endpoint;
struct OutgoingBox;

// Something to send that had to wait for room.
class PendingSend {
 public:
  FifoHook fifo_hook;

  // False if there is still no room.
  virtual bool try_send(Endpoint& to) = 0;
  // Called once the queue has let go of it, so it may destroy itself.
  virtual void on_sent() = 0;

 protected:
  ~PendingSend() = default;
};

struct alignas(kCacheLine) Endpoint {
  Mailbox& mailbox() const { return *peer_mailbox; }
  Stores stores_for(size_t bytes) const { return distance.stores_for(bytes); }

  // What a small message needs, in either direction.
  Mailbox* peer_mailbox = nullptr;
  BoxWriter<> box_out;  // Open while the peer has one of our boxes.
  PairOrder sent;
  PairOrder received;
  bool is_in_burst = false;    // We have sent since we last received.
  bool is_backlogged = false;  // Then a new message would overtake one that waits.
  BoxReader<> box_in;

  // For a process of another job, null while no segment to it is open.
  Sender* sender = nullptr;
  OutgoingBox* outgoing_box = nullptr;
  Holdings holdings;
  bool swaps_blocks = false;
  bool is_away = false;  // It has let us wait for room in vain, and has returned none since.
  bool is_asked_to_close_box = false;
  uint16_t sends_without_box = 0;
  uint16_t sends_before_box = 0;
  uint32_t position_at_review = 0;  // Of box_in.
  Distance distance;

  Fifo<PendingSend> controls;  // They overtake the messages.
  Fifo<PendingSend> messages;
  std::array<std::vector<std::byte>, 2> split_messages;  // Arriving, by Priority. See split.hpp.

  Cma cma;
  std::unique_ptr<ProtocolSelector> selector;  // Only for peers that send us large messages.
  uint32_t pieces_received = 0;
  bool has_missed_offer = false;  // And may not have read the request yet.

  std::optional<uint32_t> local_rank;  // If it is of our job.
  void* btl_endpoint = nullptr;
  ModexRecord record;
};

}  // namespace sm_ll
