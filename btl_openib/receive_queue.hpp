// One shared receive queue, with buffers of one size.
#pragma once

#include <array>

#include "btl_openib/address.hpp"
#include "btl_openib/buffers.hpp"
#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {

// The work request id of a receive. That of a send is an aligned pointer, or 0.
struct ReceiveId {
  uint64_t value;

  static ReceiveId of(Lane lane, size_t buffer) {
    return {buffer << 3 | static_cast<uint64_t>(lane) << 1 | 1};
  }
  static bool marks(const ibv_wc& completion) { return (completion.wr_id & 1) != 0; }
  size_t lane() const { return value >> 1 & 3; }
  size_t buffer() const { return value >> 3; }
};

class ReceiveQueue {
 public:
  ReceiveQueue(ibv_pd* domain, Lane lane, const BufferRow& buffers, uint32_t buffer_key);

  ibv_srq* get() const { return queue_.get(); }
  std::byte* buffer(size_t index) const { return buffers_.at(index); }

  // Posts buffers again in batches.
  void recycle(size_t index);

 private:
  static constexpr size_t kMaxRefill = 16;

  Lane lane_;
  BufferRow buffers_;
  uint32_t buffer_key_;
  SharedReceiveQueue queue_;
  size_t refill_size_;
  size_t spares_ = 0;
  std::array<ibv_sge, kMaxRefill> spare_pieces_{};
  std::array<ibv_recv_wr, kMaxRefill> spare_requests_{};
};

}  // namespace sm_ll::openib
