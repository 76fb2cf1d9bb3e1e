#include "btl_openib/transport.hpp"

#include <thread>

#include "btl_openib/counters.hpp"
#include "btl_openib/locked_memory.hpp"
#include "mca/compat/activity.hpp"
#include "mca/compat/btl.hpp"
#include "mca/compat/job.hpp"

namespace sm_ll::openib {
namespace {

constexpr size_t kMaxWindowBacklog = 256;

Work* make_message(Work& work, size_t bytes, std::byte* buffer) {
  Message& message = work.message;
  message.buffer = buffer;
  message.segments = {};
  if (buffer == nullptr && bytes > Message::kOwnBytes) [[unlikely]] {
    work.overflow.resize(bytes);
    message.segments[0].seg_addr.pval = work.overflow.data();
  } else {
    message.segments[0].seg_addr.pval = buffer != nullptr ? buffer : message.own_bytes.data();
  }
  message.segments[0].seg_len = bytes;
  message.descriptor.des_segments = message.segments.data();
  message.descriptor.des_segment_count = 1;
  message.descriptor.des_cbfunc = nullptr;
  message.descriptor.des_flags = MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
  message.descriptor.order = MCA_BTL_NO_ORDER;
  return &work;
}

}  // namespace

Transport::Transport(mca_btl_base_module_t& module, Port port, size_t buffer_bytes)
    : module_(module),
      port_(std::move(port)),
      buffer_bytes_(affordable_bytes(buffer_bytes, locked_memory_limit())),
      links_(port_, registrar_, buffer_bytes_) {}

Obstacle Transport::open(const ConnectorSettings& settings) {
  domain_.reset(ibv_alloc_pd(port_.context));
  if (!domain_) return failure_of("ibv_alloc_pd", errno);
  if (Obstacle obstacle = registrar_.start(domain_.get())) return obstacle;
  return links_.start(domain_.get(), settings);
}

Handle* Transport::pin(void* start, size_t bytes, uint32_t access) {
  if (!links_.is_in_use()) {
    const std::scoped_lock lock(links_.mutex());
    links_.queues();  // first, or this could use up the locked memory that they need
  }
  return registrar_.acquire(start, bytes, access);
}

Endpoint& Transport::add_peer(RankName name, std::string_view host, const Contact& contact) {
  const std::scoped_lock lock(links_.mutex());
  Endpoint& peer = links_.endpoint(name, host);
  if (!peer.contact) peer.contact = contact;
  return peer;
}

bool Transport::try_send(Endpoint& peer, uint8_t tag, Bytes header, Bytes payload) {
  const std::scoped_lock lock(links_.mutex());
  bool sent = false;
  gate_.admit(peer.gate, [&] {
    sent = links_.queues().sender().try_send(peer, tag, header, payload);
    return true;  // A miss here is no refusal: the caller comes back with a message that can wait.
  });
  return sent;
}

Work* Transport::new_message(Endpoint& peer, size_t bytes, bool refusable) {
  const std::scoped_lock lock(links_.mutex());
  Channel& channel = peer.messages;
  const auto reserve = [&]() -> Work* {
    const bool needs_buffer = bytes > Message::kOwnBytes;
    std::byte* buffer = needs_buffer && channel.backlog.empty()
                            ? links_.queues().buffers().take(bytes, channel.share)
                            : nullptr;
    if (needs_buffer && buffer == nullptr && refusable) return nullptr;
    return make_message(pool_.take(IBV_WR_SEND_WITH_IMM, channel), bytes, buffer);
  };
  return refusable ? gate_.admit(peer.gate, reserve) : reserve();
}

void Transport::discard(Work& message) {
  const std::scoped_lock lock(links_.mutex());
  if (std::byte* buffer = message.message.buffer) {
    links_.queues().buffers().give_back(buffer, message.channel->share);
  }
  pool_.give_back(message);
}

bool Transport::send(Work& message) {
  const std::scoped_lock lock(links_.mutex());
  return links_.queues().sender().submit(message);
}

bool Transport::windows_are_backed_up(const Endpoint& peer) {
  const std::scoped_lock lock(links_.mutex());
  return peer.windows.backlog.size() >= kMaxWindowBacklog;
}

void Transport::start(Channel& channel, ibv_wr_opcode opcode, const Transfer& transfer) {
  const std::scoped_lock lock(links_.mutex());
  Work& work = pool_.take(opcode, channel);
  std::construct_at(&work.transfer, transfer);
  if (transfer.size == 0) {
    links_.queues().sender().finish(work);
  } else {
    links_.queues().sender().submit(work);
  }
}

template <class Condition>
void Transport::poll_until(Condition condition) {
  std::unique_lock lock(links_.mutex());
  while (!condition()) {
    lock.unlock();
    if (progress() == 0) std::this_thread::yield();
    lock.lock();
  }
}

void Transport::close() {
  const std::scoped_lock polling(poll_mutex_);
  closed_ = true;
  std::unique_lock lock(links_.mutex());
  const std::vector<const Channel*> busy = links_.begin_finalize();
  lock.unlock();
  for (const Channel* channel : busy)
    poll_until([&] { return channel->backlog.empty() || channel->abandoned; });
  poll_until([&] { return links_.close_all(); });
}

void Transport::fail_to_pin(size_t bytes, int error) const {
  const size_t needed = buffer_bytes_ + counters.registered_bytes + bytes;
  mca::fail_once_per_node("openib: " + port_.device + " cannot pin " + std::to_string(bytes) +
                          " bytes for a window: " + failure_of("ibv_reg_mr", error) + "." +
                          locked_memory_advice(needed));
}

int Transport::poll() {
  std::unique_lock polling(poll_mutex_, std::defer_lock);
  if (opal_using_threads() && !polling.try_lock()) return 0;

  std::unique_lock lock(links_.mutex());
  Queues& queues = links_.queues();
  gate_.next_round();
  int events = links_.poll();
  queues.sender().flush_stalled();
  for (; !queues.arrivals().empty(); ++events) {
    const Arrival arrival = queues.arrivals().front();
    queues.arrivals().pop_front();
    lock.unlock();
    if (!closed_) mca::deliver(module_, arrival.peer, arrival.tag, queues.bytes_of(arrival));
    lock.lock();
    queues.recycle(arrival.id);
  }
  for (; Work* work = queues.sender().take_finished(); ++events) {
    lock.unlock();
    const bool ours = call_back(*work);
    lock.lock();
    if (ours) pool_.give_back(*work);
  }
  if (events != 0) mca::note_activity();
  return events;
}

// True if the work is ours to free.
bool Transport::call_back(Work& work) {
  Endpoint* peer = &work.channel->peer;
  if (work.is_message()) {
    mca_btl_base_descriptor_t& descriptor = work.message.descriptor;
    const bool ours = (descriptor.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;
    if (descriptor.des_cbfunc != nullptr && !closed_) {
      descriptor.des_cbfunc(&module_, peer, &descriptor, OPAL_SUCCESS);
    }
    return ours;
  }
  const Transfer& transfer = work.transfer;
  const Requester& requester = transfer.requester;
  if (transfer.registration != nullptr && transfer.registration != requester.local_handle) {
    registrar_.release(*transfer.registration);
  }
  if (requester.callback != nullptr && !closed_) {
    requester.callback(&module_, peer, transfer.local, requester.local_handle, requester.context,
                       requester.data, OPAL_SUCCESS);
  }
  return true;
}

}  // namespace sm_ll::openib
