// The queues and buffers that all connections of a rank share. The link table's lock guards them.
#pragma once

#include <boost/circular_buffer.hpp>
#include <span>

#include "btl_openib/buffers.hpp"
#include "btl_openib/port_choice.hpp"
#include "btl_openib/receive_queue.hpp"
#include "btl_openib/sender.hpp"
#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {

// A message that has left the completion queue, but not yet its receive buffer.
struct Arrival {
  Endpoint* peer;
  ReceiveId id;
  uint32_t bytes;
  uint8_t tag;
};

class Queues {
 public:
  Queues(const Port& port, ibv_pd* domain, ibv_comp_channel* events, size_t buffer_bytes, Sender::Dial dial);

  // Returns an errno. Needs no lock.
  int create_queue_pair(rdma_cm_id& id, Lane lane) const;

  Buffers& buffers() { return buffers_; }
  Sender& sender() { return sender_; }
  boost::circular_buffer<Arrival>& arrivals() { return arrivals_; }

  size_t poll(std::span<ibv_wc> completions);
  size_t completion_capacity() const { return static_cast<size_t>(completions_->cqe); }
  Bytes bytes_of(const Arrival& arrival) const {
    return {receives_[arrival.id.lane()].buffer(arrival.id.buffer()), arrival.bytes};
  }
  void recycle(ReceiveId id) { receives_[id.lane()].recycle(id.buffer()); }

 private:
  ibv_pd* domain_;
  Buffers buffers_;
  MemoryRegion region_;
  boost::circular_buffer<Arrival> arrivals_;  // has a place for each receive buffer
  CompletionQueue completions_;
  std::array<ReceiveQueue, 3> receives_;  // by Lane
  Sender sender_;
};

}  // namespace sm_ll::openib
