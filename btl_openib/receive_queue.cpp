#include "btl_openib/receive_queue.hpp"

#include <algorithm>

namespace sm_ll::openib {

ReceiveQueue::ReceiveQueue(ibv_pd* domain, Lane lane, const BufferRow& buffers, uint32_t buffer_key)
    : lane_(lane),
      buffers_(buffers),
      buffer_key_(buffer_key),
      refill_size_(std::clamp<size_t>(buffers.count / 8, 1, kMaxRefill)) {
  ibv_srq_init_attr wanted{};
  wanted.attr.max_wr = static_cast<uint32_t>(buffers.count);
  wanted.attr.max_sge = 1;
  queue_.reset(made(ibv_create_srq(domain, &wanted), "ibv_create_srq"));
  for (size_t index = 0; index < buffers.count; ++index) recycle(index);
}

void ReceiveQueue::recycle(size_t index) {
  const auto bytes = static_cast<uint32_t>(buffers_.bytes_each);
  spare_pieces_[spares_] = {reinterpret_cast<uintptr_t>(buffer(index)), bytes, buffer_key_};
  const bool last = spares_ + 1 == refill_size_;
  spare_requests_[spares_] = {ReceiveId::of(lane_, index).value,
                              last ? nullptr : &spare_requests_[spares_ + 1], &spare_pieces_[spares_],
                              bytes == 0 ? 0 : 1};
  spares_ = last ? 0 : spares_ + 1;
  ibv_recv_wr* refused = nullptr;
  if (last) check(ibv_post_srq_recv(queue_.get(), spare_requests_.data(), &refused), "ibv_post_srq_recv");
}

}  // namespace sm_ll::openib
