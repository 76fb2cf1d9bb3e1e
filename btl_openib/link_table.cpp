#include "btl_openib/link_table.hpp"

#include <algorithm>

#include "btl_openib/counters.hpp"
#include "btl_openib/locked_memory.hpp"
#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"

namespace sm_ll::openib {
namespace {

using namespace std::chrono_literals;
using paths::Clock;

constexpr size_t kBatch = 32;
constexpr uint8_t kReceiverNotReady = 12;  // retry after 0.64 ms; rdma_cm's default is 655 ms
constexpr const char* kHungUp = "that process has ended without MPI_Finalize, or its queue pair has failed.";

// A new connection gets time for a reply, and a busy one for some work.
constexpr auto kMinIdleLife = 2ms;
constexpr auto kMinBusyLife = 20ms;

// A link cannot close while its peer is outside MPI with no receive buffer left. Soon another closes in its
// place. If none can, it ceases to count against the limit: no message may wait for a third rank.
constexpr auto kSlowClosing = 200ms;
constexpr auto kStuckClosing = 10s;

static_assert(sizeof(Endpoint) <= 512, "the manual gives a peer's cost");

}  // namespace

LinkTable::LinkTable(const Port& port, Registrar& registrar, size_t buffer_bytes)
    : port_(port), registrar_(registrar), buffer_bytes_(buffer_bytes), mutex_(opal_uses_threads) {}

Obstacle LinkTable::start(ibv_pd* domain, const ConnectorSettings& settings) {
  domain_ = domain;
  self_ = settings.self;
  verbose_ = settings.verbose;
  events_.reset(ibv_create_comp_channel(port_.context));
  if (!events_) return failure_of("ibv_create_comp_channel", errno);
  LinkOwner& owner = *this;
  return connector_.emplace(port_, settings, owner, *events_).start();
}

Endpoint& LinkTable::endpoint(RankName name, std::string_view host) {
  const auto [place, is_new] = peers_.try_emplace(name);
  if (is_new) {
    place->second.name = name;
    place->second.host = host;
  }
  return place->second;
}

Queues& LinkTable::make_queues() {
  try {
    queues_.emplace(port_, domain_, events_.get(), buffer_bytes_,
                    [this](Link& link) { connector_->dial(link); });
  } catch (const std::system_error& error) {
    mca::fail_once_per_node("openib: cannot set up the queues of " + port_.name() + ": " + error.what() +
                            "." + locked_memory_advice(buffer_bytes_ + counters.registered_bytes));
  }
  counters.buffer_bytes = buffer_bytes_;
  in_use_.store(true, std::memory_order_release);  // Pairs with the acquire in is_in_use().
  return *queues_;
}

int LinkTable::poll() {
  std::array<ibv_wc, kBatch> batch;
  const size_t count = queues_->poll(batch);
  for (const ibv_wc& completion : std::span(batch).first(count)) {
    if (completion.status != IBV_WC_SUCCESS) [[unlikely]] {
      on_error(completion);
    } else if (ReceiveId::marks(completion)) {
      on_receive(completion);
    } else if (Link& link = queues_->sender().retire(completion.wr_id); link.closing) [[unlikely]] {
      if (advance_closing(link)) connector_->wake();
    }
  }
  return static_cast<int>(count);
}

// Stops short of what arrives meanwhile, if work keeps coming.
void LinkTable::poll_all() {
  for (size_t left = queues_->completion_capacity() / kBatch + 1; left != 0 && poll() == kBatch;) --left;
}

void LinkTable::on_receive(const ibv_wc& completion) {
  Link& link = *links_by_queue_pair_.at(completion.qp_num);
  const auto tag = static_cast<uint8_t>(be32toh(completion.imm_data));
  if (tag != kCloseTag) [[likely]] {
    queues_->sender().note_use(link);
    queues_->arrivals().push_back({&link.channel.peer, {completion.wr_id}, completion.byte_len, tag});
    return;
  }
  queues_->recycle({completion.wr_id});
  link.close_received = true;
  if (link.queue_pair != nullptr) begin_closing(link);
  connector_->wake();
}

void LinkTable::on_error(const ibv_wc& completion) {
  const bool is_receive = ReceiveId::marks(completion);
  if (const auto found = links_by_queue_pair_.find(completion.qp_num); found != links_by_queue_pair_.end()) {
    Link& link = *found->second;
    // Whether a hang-up was in order is judged in detach(). After requests that crossed, nothing is at stake.
    const bool expected = link.hung_up || (link.close_sent && link.close_received);
    if (!expected || (!is_receive && Sender::is_transfer(completion.wr_id))) {
      lose(link, completion.status == IBV_WC_WR_FLUSH_ERR
                     ? kHungUp
                     : std::string(ibv_wc_status_str(completion.status)) +
                           ". Check that host and the links to it.");
    }
  }
  if (is_receive) {
    queues_->recycle({completion.wr_id});
  } else if (completion.wr_id != 0) {
    queues_->sender().retire(completion.wr_id);
  }
}

void LinkTable::begin_closing(Link& link) {
  if (!std::exchange(link.closing, true)) {
    link.since = Clock::now();
    closing_.push_back(&link);
  }
  advance_closing(link);
}

// True if it is time to disconnect.
bool LinkTable::advance_closing(Link& link) {
  if (link.hung_up) return false;
  queues_->sender().confirm(link);
  if (link.in_flight != 0) return false;
  if (!link.close_received && !link.close_sent) queues_->sender().try_send_close(link);
  return link.close_received;
}

void LinkTable::close_least_used(size_t count, paths::Time now) {
  const auto is_busy = [](const Link* link) {
    return link->awaits_completion() ||
           (!link->channel.backlog.empty() && &Sender::link_for(link->channel.backlog.front()) == link);
  };
  std::vector<Link*> candidates;
  for (const auto& [number, link] : links_by_queue_pair_) {
    if (link->is_open() && now - link->since >= (is_busy(link) ? kMinBusyLife : kMinIdleLife)) {
      candidates.push_back(link);
    }
  }
  const std::span chosen = std::span(candidates).first(std::min(count, candidates.size()));
  std::ranges::partial_sort(candidates, candidates.begin() + std::ssize(chosen), {},
                            [&](const Link* link) { return std::pair(is_busy(link), link->last_used); });
  for (Link* link : chosen) begin_closing(*link);
  counters.closed_connections += chosen.size();
}

LinkOwner::Closings LinkTable::review_closings(size_t wanted) {
  Closings closings;
  if (!is_in_use()) return closings;
  const HelperLock lock(mutex_);
  poll_all();
  const paths::Time now = Clock::now();
  size_t prompt = 0;
  for (Link* link : closing_) {
    const bool finished = advance_closing(*link);
    if (finished) closings.finished.push_back(link);
    if (finished || now - link->since < kSlowClosing) ++prompt;
    if (!finished && now - link->since >= kStuckClosing) ++closings.stuck;
  }
  if (wanted > prompt) close_least_used(wanted - prompt, now);
  closings.under_way = closing_.size();
  return closings;
}

std::vector<const Channel*> LinkTable::begin_finalize() {
  finalizing_ = true;
  std::vector<const Channel*> busy;
  for (const auto& [name, peer] : peers_) {
    for (const Channel* channel : {&peer.messages, &peer.windows}) {
      if (!channel->backlog.empty()) busy.push_back(channel);
    }
  }
  return busy;
}

bool LinkTable::close_all() {
  bool done = true;
  for (const auto& [number, link] : links_by_queue_pair_) {
    if (link->hung_up || link->channel.abandoned) continue;
    if (link->queue_pair != nullptr) begin_closing(*link);
    done = done && link->in_flight == 0 && (link->close_sent || link->close_received);
  }
  return done;
}

LinkEnd& LinkTable::link_from(RankName caller, std::string_view host, Lane lane) {
  const HelperLock lock(mutex_);
  if (caller != self_) return endpoint(caller, host).link(lane);
  if (!mirror_) static_cast<Peer&>(mirror_.emplace()) = endpoint(caller, host);
  return mirror_->link(lane);
}

bool LinkTable::is_needed(LinkEnd& end) {
  auto& link = static_cast<Link&>(end);
  const HelperLock lock(mutex_);
  link.dialled = !link.channel.backlog.empty() && &Sender::link_for(link.channel.backlog.front()) == &link;
  return link.dialled;
}

int LinkTable::attach(LinkEnd& end, rdma_cm_id& id) {
  if (!is_in_use()) {
    const HelperLock lock(mutex_);
    queues();
  }
  // This takes a millisecond on hardware. It pins memory, which idle registrations may have used up.
  int error = queues_->create_queue_pair(id, end.lane);
  while (error == ENOMEM && registrar_.evict_idle()) error = queues_->create_queue_pair(id, end.lane);
  if (error != 0) return error;
  const HelperLock lock(mutex_);
  links_by_queue_pair_[id.qp->qp_num] = &static_cast<Link&>(end);
  counters.peak_queue_pairs = std::max<uint64_t>(counters.peak_queue_pairs, links_by_queue_pair_.size());
  return 0;
}

void LinkTable::established(LinkEnd& end, ibv_qp& queue_pair, std::string_view route_origin) {
  auto& link = static_cast<Link&>(end);
  ibv_qp_attr attributes{};
  ibv_qp_init_attr created{};
  attributes.qp_state = IBV_QPS_RTS;
  attributes.min_rnr_timer = kReceiverNotReady;
  // This fails only on a queue pair that has failed already, which its completions report.
  ibv_modify_qp(&queue_pair, &attributes, IBV_QP_STATE | IBV_QP_MIN_RNR_TIMER);
  check(ibv_query_qp(&queue_pair, &attributes, IBV_QP_PATH_MTU | IBV_QP_CAP | IBV_QP_AV, &created),
        "ibv_query_qp");
  if (!mirror_ || &link.peer != &*mirror_) {
    ++counters.connections;
    if (verbose_) {
      mca::say("openib: rank " + std::to_string(self_.rank) + " connected to rank " +
               std::to_string(link.peer.name.rank) + " on " + link.peer.host +
               ": lane=" + kLaneNames[static_cast<size_t>(link.lane)] + " port=" + port_.name() +
               " traffic_class=" + std::to_string(attributes.ah_attr.grh.traffic_class) +
               " sl=" + std::to_string(attributes.ah_attr.sl) +
               " mtu=" + std::to_string(128 << attributes.path_mtu) + " route=" + std::string(route_origin));
    }
  }

  const HelperLock lock(mutex_);
  link.queue_pair = &queue_pair;
  link.inline_bytes = static_cast<uint16_t>(std::min(created.cap.max_inline_data, kInlineBytes));
  link.since = Clock::now();
  queues_->sender().note_use(link);
  // The rank that queued this may be computing by now. Posting before any closing makes each connection
  // count.
  queues_->sender().flush(link.channel);
  if (link.close_received) begin_closing(link);
}

void LinkTable::hang_up(LinkEnd& end) {
  auto& link = static_cast<Link&>(end);
  const HelperLock lock(mutex_);
  link.hung_up = true;
  begin_closing(link);
}

void LinkTable::detach(LinkEnd& end, rdma_cm_id& id) {
  auto& link = static_cast<Link&>(end);
  const uint32_t number = id.qp->qp_num;
  {
    const HelperLock lock(mutex_);
    poll_all();  // Destroying a queue pair may discard its completions.
    if (link.hung_up && !link.close_sent && !link.close_received) lose(link, kHungUp);
  }
  rdma_destroy_qp(&id);
  const HelperLock lock(mutex_);
  poll_all();
  for (const uint64_t request : queues_->sender().requests_of(link)) {
    if (Sender::is_transfer(request)) lose(link, kHungUp);
    queues_->sender().retire(request);
  }
  links_by_queue_pair_.erase(number);
  std::erase(closing_, &link);
  const bool was_connected = link.queue_pair != nullptr;
  static_cast<LinkState&>(link) = {.dialled = link.dialled && !was_connected};
  if (was_connected) queues_->sender().flush(link.channel);
}

void LinkTable::failed(LinkEnd& end, const std::string& reason) {
  const HelperLock lock(mutex_);
  lose(static_cast<Link&>(end), reason);
}

void LinkTable::lose(Link& link, const std::string& reason) {
  if (finalizing_) {
    link.channel.abandoned = true;
    return;
  }
  mca::fail_once_per_node("openib: rank " + std::to_string(self_.rank) + " on " + mca::host_name() + " (" +
                          port_.name() + (link.queue_pair != nullptr ? ") has lost" : ") cannot connect to") +
                          " rank " + std::to_string(link.peer.name.rank) + " on " + link.peer.host + ": " +
                          reason);
}

}  // namespace sm_ll::openib
