#include "btl_openib/queues.hpp"

namespace sm_ll::openib {
namespace {

// A failing queue pair also completes its unsignalled requests.
constexpr size_t kFlushedEntries = 896;  // With the default buffers, the queue then fits 4,096 entries.

// All that a window's connection receives is an empty request to close.
constexpr BufferRow kEmptyReceives{nullptr, 0, 32};

// Relaxed ordering is safe, because a buffer is read only after its completion.
constexpr unsigned kBufferAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING;

}  // namespace

Queues::Queues(const Port& port, ibv_pd* domain, ibv_comp_channel* events, size_t buffer_bytes,
               Sender::Dial dial)
    : domain_(domain),
      buffers_(buffer_bytes),
      region_(made(ibv_reg_mr(domain, buffers_.memory().data(), buffers_.memory().size(), kBufferAccess),
                   "ibv_reg_mr")),
      arrivals_(buffers_.small_receives().count + buffers_.large_receives().count),
      completions_(made(ibv_create_cq(port.context,
                                      static_cast<int>(arrivals_.capacity() + kEmptyReceives.count +
                                                       kSendCompletions + kFlushedEntries),
                                      nullptr, events, 0),
                        "ibv_create_cq")),
      receives_{{{domain, Lane::small, buffers_.small_receives(), region_->lkey},
                 {domain, Lane::large, buffers_.large_receives(), region_->lkey},
                 {domain, Lane::windows, kEmptyReceives, region_->lkey}}},
      sender_(buffers_, region_->lkey, port.largest_transfer, std::move(dial)) {
  check(ibv_req_notify_cq(completions_.get(), 1), "ibv_req_notify_cq");
}

int Queues::create_queue_pair(rdma_cm_id& id, Lane lane) const {
  // Devices do not say how much they can inline, but refuse a wish for more.
  for (const uint32_t inline_bytes : {kInlineBytes, 0U}) {
    ibv_qp_init_attr wanted{};
    wanted.qp_type = IBV_QPT_RC;
    wanted.send_cq = completions_.get();
    wanted.recv_cq = completions_.get();
    wanted.srq = receives_[static_cast<size_t>(lane)].get();
    wanted.cap = {kSendQueueDepth, 0, 1, 0, inline_bytes};
    if (rdma_create_qp(&id, domain_, &wanted) == 0) return 0;
    if (errno != EINVAL) break;
  }
  return errno;
}

size_t Queues::poll(std::span<ibv_wc> completions) {
  const int count = ibv_poll_cq(completions_.get(), static_cast<int>(completions.size()), completions.data());
  check(count < 0 ? EIO : 0, "ibv_poll_cq");
  return static_cast<size_t>(count);
}

}  // namespace sm_ll::openib
