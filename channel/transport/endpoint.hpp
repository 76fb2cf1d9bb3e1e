// All that a rank keeps about one other process on its node. It is private memory.
#pragma once

#include <memory>
#include <optional>

#include "channel/bootstrap/modex_record.hpp"
#include "channel/progress/fifo.hpp"
#include "channel/rendezvous/cma.hpp"
#include "channel/rendezvous/protocol_selector.hpp"
#include "channel/transport/channel.hpp"

namespace sm_ll {

// Something to send that may take several messages, or had to wait for room.
class Outbound : public Fifo<Outbound>::Hook {
 public:
  enum class Step { no_room, sent_part, sent_all };

  virtual Step send_next(Link& link) = 0;
  // Called once the queue has let go of it, so it may destroy itself.
  virtual void on_sent() = 0;

 protected:
  ~Outbound() = default;
};

struct Endpoint {
  Mailbox& mailbox() const { return link->mailbox(); }
  Stores stores_for(size_t bytes) const { return link->distance.stores_for(bytes); }

  Link* link = nullptr;  // For a process of another job, null while no segment to it is open.
  // Two queues, so that an envelope never waits behind gigabytes of rendezvous data.
  Fifo<Outbound> messages;
  Fifo<Outbound> rendezvous;
  bool is_backlogged = false;
  std::optional<uint32_t> missed_offer;  // The link's mark when an offer to it was taken back.
  std::optional<uint32_t> local_rank;    // Its place in our job's segment.
  void* endpoint = nullptr;              // The BTL's.
  Cma cma;
  std::unique_ptr<ProtocolSelector> tuner;  // Only for peers that send us rendezvous data.
  ModexRecord record;
};

}  // namespace sm_ll
