// All that a rank keeps about one other process on its node. It is private memory.
#pragma once

#include <memory>
#include <optional>

#include "channel/card.hpp"
#include "channel/channel.hpp"
#include "channel/fifo.hpp"
#include "channel/single_copy.hpp"
#include "channel/tuner.hpp"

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

struct Peer {
  Link* link = nullptr;  // For a process of another job, null while no segment to it is open.
  // Two queues, so that an envelope never waits behind gigabytes of bulk data.
  Fifo<Outbound> messages;
  Fifo<Outbound> bulk;
  bool is_backlogged = false;
  std::optional<uint32_t> missed_offer;  // The link's mark when an offer to it was taken back.
  std::optional<uint32_t> member;        // Its place in our job's segment.
  void* endpoint = nullptr;              // The BTL's.
  SingleCopy single_copy;
  std::unique_ptr<Tuner> tuner;  // Only for peers that send us bulk data.
  Card card;
};

}  // namespace sm_ll
