#include "btl_openib/transport.hpp"

#include <algorithm>

#include "btl_openib/counters.hpp"
#include "btl_openib/locked_memory.hpp"
#include "mca/compat/activity.hpp"
#include "mca/compat/btl.hpp"
#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::openib {
namespace {

constexpr uint8_t kGoodbye = MCA_BTL_TAG_BTL;
constexpr size_t kLongestWindowBacklog = 256;
constexpr const char* kHungUp = "that process has ended without MPI_Finalize, or its queue pair has failed.";

static_assert(sizeof(Endpoint) + 2 * (sizeof(Link) + Connector::kBytesPerConnection) + 256 <= 2048,
              "a connected peer, with its map nodes and host name, costs at most 2 KiB");

Link& link_of(Endpoint& peer, Purpose purpose) {
  std::unique_ptr<Link>& link = peer.links[static_cast<size_t>(purpose)];
  if (!link) link = std::make_unique<Link>(peer, purpose);
  return *link;
}

Work* make_message(Link& link, size_t bytes, std::byte* buffer) {
  auto* work = new Work(IBV_WR_SEND_WITH_IMM, link);
  Message& message = work->message;
  message.buffer = buffer;
  message.segments = {};
  if (buffer == nullptr && bytes > Message::kOwnBytes) [[unlikely]] {
    work->overflow.resize(bytes);
    message.segments[0].seg_addr.pval = work->overflow.data();
  } else {
    message.segments[0].seg_addr.pval = buffer != nullptr ? buffer : message.own_bytes.data();
  }
  message.segments[0].seg_len = bytes;
  message.descriptor.des_segments = message.segments.data();
  message.descriptor.des_segment_count = 1;
  message.descriptor.des_cbfunc = nullptr;
  message.descriptor.des_flags = MCA_BTL_DES_FLAGS_BTL_OWNERSHIP;
  message.descriptor.order = MCA_BTL_NO_ORDER;
  return work;
}

// A device's queue pairs count as locked memory, which idle registrations may have used up.
void create_queue_pair(Queues& queues, Registrar& registrar, rdma_cm_id& id) {
  while (true) {
    try {
      return queues.create_queue_pair(id);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::not_enough_memory || !registrar.evict_idle()) throw;
    }
  }
}

}  // namespace

Transport::Transport(mca_btl_base_module_t& module, Port port, const ConnectorSettings& settings,
                     size_t buffer_bytes)
    : module_(module),
      port_(std::move(port)),
      self_(settings.self),
      buffer_bytes_(affordable_bytes(buffer_bytes, locked_memory_limit())),

      domain_(made(ibv_alloc_pd(port_.context), "ibv_alloc_pd")),
      registrar_(domain_.get()) {
  LinkOwner& owner = *this;
  connector_.emplace(port_, settings, owner);
}

Handle* Transport::pin(void* start, size_t bytes, uint32_t access) {
  if (!in_use_.load(std::memory_order_relaxed)) {  // Relaxed: the lock decides.
    const std::scoped_lock lock(mutex_);
    queues();  // first, or this could use up the locked memory that they need
  }
  return registrar_.acquire(start, bytes, access);
}

Endpoint* Transport::add_peer(RankName name, std::string_view host, const Address& address) {
  if (!choose_gids(port_.address, address.port)) return nullptr;
  const std::scoped_lock lock(mutex_);
  Endpoint& peer = endpoint(name, host);
  if (!peer.address) peer.address = address;
  return &peer;
}

bool Transport::try_send(Endpoint& peer, uint8_t tag, Bytes header, Bytes payload) {
  const std::scoped_lock lock(mutex_);
  Link& link = dialled_link(peer, Purpose::messages);
  bool sent = false;
  gate_.admit(peer.gate, [&] {
    sent = queues().sender().try_send(link, tag, header, payload);
    return true;  // A miss here is no refusal: the caller comes back with a message that can wait.
  });
  return sent;
}

Work* Transport::new_message(Endpoint& peer, size_t bytes, bool refusable) {
  const std::scoped_lock lock(mutex_);
  Link& link = dialled_link(peer, Purpose::messages);
  const auto reserve = [&]() -> Work* {
    if (bytes <= Message::kOwnBytes) return make_message(link, bytes, nullptr);
    std::byte* buffer = link.backlog.empty() ? queues().buffers().take(bytes, link.share) : nullptr;
    return buffer != nullptr || !refusable ? make_message(link, bytes, buffer) : nullptr;
  };
  Work* work = refusable ? gate_.admit(peer.gate, reserve) : reserve();
  if (work == nullptr) needs_attention_.store(true, std::memory_order_relaxed);
  return work;
}

void Transport::discard(Work& message) {
  if (message.message.buffer != nullptr) {
    const std::scoped_lock lock(mutex_);
    queues().buffers().give_back(message.message.buffer, message.link->share);
  }
  delete &message;
}

bool Transport::send(Work& message) {
  const std::scoped_lock lock(mutex_);
  return submit(message);
}

bool Transport::windows_are_backed_up(Endpoint& peer) {
  const std::scoped_lock lock(mutex_);
  const std::unique_ptr<Link>& link = peer.links[static_cast<size_t>(Purpose::windows)];
  return link && link->backlog.size() >= kLongestWindowBacklog;
}

void Transport::start(Endpoint& peer, Purpose purpose, ibv_wr_opcode opcode, const Transfer& transfer) {
  const std::scoped_lock lock(mutex_);
  Link& link = dialled_link(peer, purpose);

  auto* work = new Work(opcode, link);
  std::construct_at(&work->transfer, transfer);
  if (transfer.size == 0) {
    queues().sender().finish(*work);
    note_attention();
  } else {
    submit(*work);
  }
}

void Transport::close() {
  const std::scoped_lock polling(poll_mutex_);
  std::unique_lock lock(mutex_);
  closing_ = true;
  std::vector<Link*> open;
  for (const auto& [number, link] : links_by_queue_pair_) {
    if (link->departed || link->peer.name == self_) continue;
    Work* goodbye = make_message(*link, 0, nullptr);
    goodbye->message.tag = kGoodbye;
    if (submit(*goodbye)) delete goodbye;
    open.push_back(link);
  }
  for (const Link* link : open) {
    while (link->attached && !link->departed && (!link->backlog.empty() || link->awaits_completion())) {
      lock.unlock();
      if (poll() == 0) std::this_thread::yield();
      lock.lock();
    }
  }
}

void Transport::fail_to_pin(size_t bytes, int error) const {
  const size_t needed = buffer_bytes_ + counters.registered_bytes + bytes;
  mca::fail_once_per_node("openib: " + port_.device + " cannot pin " + std::to_string(bytes) +
                          " bytes for a window: ibv_reg_mr: " + std::generic_category().message(error) + "." +
                          locked_memory_advice(needed));
}

Link& Transport::link_from(RankName peer, std::string_view host, Purpose purpose) {
  const std::scoped_lock lock(mutex_);
  return link_of(endpoint(peer, host), purpose);
}

void Transport::attach(Link& link, rdma_cm_id& id) {
  std::unique_lock lock(mutex_);
  Queues& shared = queues();
  lock.unlock();
  try {
    create_queue_pair(shared, registrar_, id);  // This takes a millisecond on hardware.
  } catch (const std::system_error& error) {
    throw std::runtime_error(std::string(error.what()) +
                             ". The device or the rank's cgroup may be out of queue pairs." +
                             locked_memory_advice(buffer_bytes_ + counters.registered_bytes));
  }
  lock.lock();
  links_by_queue_pair_[id.qp->qp_num] = &link;
  link.attached = true;
}

void Transport::detach(Link& link, const ibv_qp& queue_pair) {
  const std::scoped_lock lock(mutex_);
  links_by_queue_pair_.erase(queue_pair.qp_num);
  link.attached = false;
  if (link.queue_pair == &queue_pair) link.queue_pair = nullptr;
}

void Transport::established(Link& link, ibv_qp& queue_pair, uint32_t inline_bytes) {
  const std::scoped_lock lock(mutex_);
  link.queue_pair = &queue_pair;
  link.inline_bytes = std::min(inline_bytes, kInlineBytes);
  queues().sender().flush(link);  // The rank that queued this may be computing by now.
  note_attention();
}

void Transport::hung_up(Link& link) {
  const std::scoped_lock lock(mutex_);
  hung_up_.push_back(&link);
  needs_attention_.store(true, std::memory_order_relaxed);
}

void Transport::failed(Link& link, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  lose(link, reason);
}

Queues& Transport::queues() {
  if (queues_) [[likely]] {
    return *queues_;
  }
  try {
    queues_.emplace(port_, domain_.get(), buffer_bytes_);
  } catch (const std::system_error& error) {
    mca::fail_once_per_node("openib: cannot set up the queues of " + port_.name() + ": " + error.what() +
                            "." + locked_memory_advice(buffer_bytes_ + counters.registered_bytes));
  }
  counters.buffer_bytes = buffer_bytes_;
  in_use_.store(true, std::memory_order_release);  // Pairs with the acquire in progress().
  return *queues_;
}

Endpoint& Transport::endpoint(RankName name, std::string_view host) {
  const auto [place, is_new] = peers_.try_emplace(name);
  if (is_new) {
    place->second.name = name;
    place->second.host = host;
  }
  return place->second;
}

Link& Transport::dialled_link(Endpoint& peer, Purpose purpose) {
  Link& link = link_of(peer, purpose);
  if (link.departed) [[unlikely]] {
    lose(link, "that rank has called MPI_Finalize");
  }
  if (!link.dialled) [[unlikely]] {
    link.dialled = true;
    queues();  // so that progress runs from now on
    connector_->dial(link);
  }
  return link;
}

bool Transport::submit(Work& work) {
  const bool sent = queues().sender().submit(work);
  note_attention();
  return sent;
}

void Transport::note_attention() {
  if (queues_->sender().needs_attention()) needs_attention_.store(true, std::memory_order_relaxed);
}

void Transport::lose(Link& link, const std::string& reason) {
  if (closing_) {
    link.departed = true;
    return;
  }
  mca::fail_once_per_node("openib: rank " + std::to_string(self_.rank) + " on " + mca::host_name() + " (" +
                          port_.name() + (link.queue_pair != nullptr ? ") has lost" : ") cannot connect to") +
                          " rank " + std::to_string(link.peer.name.rank) + " on " + link.peer.host + ": " +
                          reason);
}

int Transport::poll() {
  std::unique_lock polling(poll_mutex_, std::defer_lock);
  if (opal_using_threads() && !polling.try_lock()) return 0;

  bool may_have_finished = needs_attention_.load(std::memory_order_relaxed);
  if (may_have_finished) attend();
  bool emptied = false;
  if (batch_position_ == batch_size_) {
    batch_size_ = queues_->poll(batch_);
    batch_position_ = 0;
    emptied = batch_size_ < batch_.size();
  }
  const size_t hang_ups = leaving_.size();  // Only these happened before the poll.
  int events = 0;
  for (; batch_position_ < batch_size_; ++events) {
    const ibv_wc completion = batch_[batch_position_++];
    if (completion.status != IBV_WC_SUCCESS) {
      on_error(completion);
    } else if (Queues::is_receive(completion)) {
      on_receive(completion);
    } else {
      const std::scoped_lock lock(mutex_);
      queues_->sender().retire(completion.wr_id);
      may_have_finished = may_have_finished || queues_->sender().needs_attention();
    }
  }
  if (may_have_finished) events += call_back_finished();
  if (emptied && hang_ups != 0 && hang_ups == leaving_.size()) settle_hang_ups();
  if (events != 0) mca::note_activity();
  return events;
}

void Transport::attend() {
  const std::scoped_lock lock(mutex_);
  needs_attention_.store(false, std::memory_order_relaxed);
  gate_.next_round();
  queues_->sender().flush_stalled();
  leaving_.insert(leaving_.end(), hung_up_.begin(), hung_up_.end());
  hung_up_.clear();
}

void Transport::on_receive(const ibv_wc& completion) {
  const auto tag = static_cast<uint8_t>(be32toh(completion.imm_data));
  if (tag == kGoodbye || last_sender_.second == nullptr || last_sender_.first != completion.qp_num) {
    const std::scoped_lock lock(mutex_);
    const auto found = links_by_queue_pair_.find(completion.qp_num);
    if (found == links_by_queue_pair_.end())
      throw std::runtime_error("openib: a connection broke while it was made");
    last_sender_ = *found;
    if (tag == kGoodbye) found->second->departed = true;
  }
  if (tag != kGoodbye && !closing_) {
    mca::deliver(module_, &last_sender_.second->peer, tag, queues_->received(completion));
  }
  queues_->recycle(completion);
}

void Transport::on_error(const ibv_wc& completion) {
  const std::scoped_lock lock(mutex_);
  const bool is_receive = Queues::is_receive(completion);
  const auto found = links_by_queue_pair_.find(completion.qp_num);
  // After a goodbye, the last messages may have lost the race for their acknowledgement.
  if (found != links_by_queue_pair_.end() &&
      (!found->second->departed || (!is_receive && Sender::is_transfer(completion.wr_id)))) {
    const bool flushed = completion.status == IBV_WC_WR_FLUSH_ERR;
    lose(*found->second, flushed ? kHungUp
                                 : std::string(ibv_wc_status_str(completion.status)) +
                                       ". Check that host and the links to it.");
  }
  if (is_receive) {
    queues_->recycle(completion);
  } else if (completion.wr_id != 0) {
    queues_->sender().retire(completion.wr_id);
    note_attention();
  }
}

int Transport::call_back_finished() {
  for (int count = 0;; ++count) {
    std::unique_lock lock(mutex_);
    Work* work = queues_->sender().take_finished();
    if (work == nullptr) {
      note_attention();
      return count;
    }
    note_attention();  // A callback may wait for the next one.
    lock.unlock();
    Endpoint* peer = &work->link->peer;
    if (work->is_message()) {
      mca_btl_base_descriptor_t& descriptor = work->message.descriptor;
      const bool ours = (descriptor.des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;
      if (descriptor.des_cbfunc != nullptr && !closing_)
        descriptor.des_cbfunc(&module_, peer, &descriptor, OPAL_SUCCESS);
      if (ours) delete work;
    } else {
      const Transfer transfer = work->transfer;
      delete work;
      const Requester& requester = transfer.requester;
      if (transfer.registration != nullptr && transfer.registration != requester.local_handle) {
        registrar_.release(*transfer.registration);
      }
      if (requester.callback != nullptr && !closing_) {
        requester.callback(&module_, peer, transfer.local, requester.local_handle, requester.context,
                           requester.data, OPAL_SUCCESS);
      }
    }
  }
}

void Transport::settle_hang_ups() {
  const std::scoped_lock lock(mutex_);
  last_sender_ = {};  // Queue pair numbers are reused.
  std::erase_if(leaving_, [this](Link* link) {
    if (!link->departed) lose(*link, kHungUp);
    if (link->awaits_completion()) return false;
    link->queue_pair = nullptr;
    connector_->drop(*link);
    return true;
  });
}

}  // namespace sm_ll::openib
