#include "btl_openib/queues.hpp"

#include <algorithm>

namespace sm_ll::openib {
namespace {

// A failing queue pair also completes its unsignalled requests.
constexpr size_t kFlushedEntries = 1024;

ibv_srq* create_receive_queue(ibv_pd* domain, size_t entries) {
  ibv_srq_init_attr wanted{};
  wanted.attr.max_wr = static_cast<uint32_t>(entries);
  wanted.attr.max_sge = 1;
  return made(ibv_create_srq(domain, &wanted), "ibv_create_srq");
}

}  // namespace

Queues::Queues(const Port& port, ibv_pd* domain, size_t buffer_bytes)
    : domain_(domain),
      buffers_(buffer_bytes),
      region_(made(ibv_reg_mr(domain, buffers_.memory().data(), buffers_.memory().size(),
                              unsigned{IBV_ACCESS_LOCAL_WRITE}),
                   "ibv_reg_mr")),
      completions_(
          made(ibv_create_cq(port.context,
                             static_cast<int>(buffers_.receive_count() + kSendCompletions + kFlushedEntries),
                             nullptr, nullptr, 0),
               "ibv_create_cq")),
      receives_(create_receive_queue(domain, buffers_.receive_count())),
      sender_(buffers_, region_->lkey, port.largest_transfer),
      refill_size_(std::clamp<size_t>(buffers_.receive_count() / 8, 1, kLargestRefill)) {
  for (size_t buffer = 0; buffer < buffers_.receive_count(); ++buffer) recycle(buffer);
}

void Queues::create_queue_pair(rdma_cm_id& id) {
  // Devices do not say how much they can inline, but refuse a wish for more.
  for (const uint32_t inline_bytes : {kInlineBytes, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.qp_type = IBV_QPT_RC;
    wanted.send_cq = completions_.get();
    wanted.recv_cq = completions_.get();
    wanted.srq = receives_.get();
    wanted.cap = {kSendQueueDepth, 0, 1, 0, inline_bytes};
    if (rdma_create_qp(&id, domain_, &wanted) == 0) return;
    if (errno != EINVAL) break;
  }
  check(-1, "rdma_create_qp");
}

size_t Queues::poll(std::span<ibv_wc> completions) {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(completions.size()), completions.data());
  check(count < 0 ? EIO : 0, "ibv_poll_cq");
  return static_cast<size_t>(count);
}

void Queues::recycle(size_t buffer) {
  spare_pieces_[spares_] = {reinterpret_cast<uintptr_t>(buffers_.receive_buffer(buffer)), kLargestMessage,
                            region_->lkey};
  const bool last = spares_ + 1 == refill_size_;
  spare_requests_[spares_] = {buffer << 1 | kReceiveMark, last ? nullptr : &spare_requests_[spares_ + 1],
                              &spare_pieces_[spares_], 1};
  spares_ = last ? 0 : spares_ + 1;
  ibv_recv_wr* refused = nullptr;
  if (last) check(ibv_post_srq_recv(receives_.get(), spare_requests_.data(), &refused), "ibv_post_srq_recv");
}

}  // namespace sm_ll::openib
