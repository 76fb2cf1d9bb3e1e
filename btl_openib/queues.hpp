// The queues and buffers that all connections of a rank share.
#pragma once

#include <span>
#include <vector>

#include "btl_openib/buffers.hpp"
#include "btl_openib/port_choice.hpp"
#include "btl_openib/sender.hpp"
#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {

class Queues {
 public:
  Queues(const Port& port, ibv_pd* domain, size_t buffer_bytes);

  void create_queue_pair(rdma_cm_id& id);

  // These two belong to whoever holds the transport's lock.
  Buffers& buffers() { return buffers_; }
  Sender& sender() { return sender_; }

  // The rest belongs to the thread that polls.
  size_t poll(std::span<ibv_wc> completions);
  static bool is_receive(const ibv_wc& completion) { return (completion.wr_id & kReceiveMark) != 0; }
  Bytes received(const ibv_wc& completion) const {
    return {buffers_.receive_buffer(completion.wr_id >> 1), completion.byte_len};
  }
  void recycle(const ibv_wc& completion) { recycle(completion.wr_id >> 1); }

 private:
  static constexpr uint64_t kReceiveMark = 1;  // A send's id is an aligned pointer, or 0.
  static constexpr size_t kLargestRefill = 16;

  void recycle(size_t buffer);

  ibv_pd* domain_;
  Buffers buffers_;
  MemoryRegion region_;
  CompletionQueue completions_;
  SharedReceiveQueue receives_;
  Sender sender_;

  size_t refill_size_;
  size_t spares_ = 0;
  std::array<ibv_sge, kLargestRefill> spare_pieces_{};
  std::array<ibv_recv_wr, kLargestRefill> spare_requests_{};
};

}  // namespace sm_ll::openib
