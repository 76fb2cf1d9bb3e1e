#include "mca/runtime.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "mca/activity.hpp"
#include "mca/instance.hpp"
#include "mca/messages.hpp"
#include "mca/modex.hpp"
#include "mca/placement.hpp"

namespace sm_ll::mca {
namespace {

std::map<Part, bool (*)()> wishes;

bool is_wished(Part part) { return wishes.contains(part) && wishes[part]() && !needs_stock_paths(); }

// Open MPI's locality flags cannot be trusted across jobs. Guests are reached through abstract sockets,
// which belong to one network namespace of one running kernel.
uint64_t host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return std::hash<std::string>()(boot + " " + std::to_string(network.st_ino) + " " + host_name());
}

Card own_card(bool allows_single_copy, bool has_threads) {
  const Placement placement = own_placement();
  Card card;
  card.job = opal_proc_local_get()->proc_name.jobid;
  card.ranks_on_node = static_cast<uint32_t>(opal_process_info.num_local_peers) + 1;
  card.host = host_identity();
  card.cache = placement.cache;
  card.numa_node = placement.numa_node;
  card.has_threads = has_threads || may_gain_threads();
  card.allows_single_copy = allows_single_copy;
  return card;
}

NodeSettings completed(NodeSettings settings, const Node& node) {
  if (opal_process_info.job_session_dir != nullptr) settings.folder = opal_process_info.job_session_dir;
  settings.place = [&node](std::span<std::byte> share) { prefer_numa_node(share, node.card().numa_node); };
  return settings;
}

// Open MPI 5.0.7 calls add_procs for another job's rank only to send to it, but that rank may send first.
int listen_for_guests() {
  Node& node = Runtime::get()->node;
  if (!has_met_other_job() || node.has_guests()) return 0;
  guarded([&] {
    const std::lock_guard guard(node.lock());
    node.expect_guests();
  });
  return 0;
}

}  // namespace

Counters counters;
Runtime* Runtime::instance_ = nullptr;

void make_wish(Part part, bool (*is_wanted)()) {
  guarded([&] {
    wishes[part] = is_wanted;
    if (Runtime* runtime = Runtime::get()) runtime->publish_card();
  });
}

Runtime::Runtime(const mca_base_component_t& component, NodeSettings settings, bool allows_single_copy,
                 bool has_threads)
    : node(own_card(allows_single_copy, has_threads), completed(std::move(settings), node), counters),
      component_(component) {
  if (allows_single_copy && node.card().ranks_on_node > 1) allow_launchers_ranks_to_copy();
  publish_card();
  instance_ = this;
}

Runtime::~Runtime() {
  if (OMPI_MAJOR_VERSION >= 5) opal_progress_unregister(listen_for_guests);
  if (on_end != nullptr) on_end();
  instance_ = nullptr;
}

void Runtime::publish_card() {
  node.set_wishes(is_wished(Part::lane), is_wished(Part::collectives));
  publish(component_, node.card());
}

void Runtime::join(std::span<opal_proc_t*> processes) {
  std::map<opal_vpid_t, Card> found{{opal_proc_local_get()->proc_name.vpid, node.card()}};
  for (const opal_proc_t* process : processes) {
    if (process == opal_proc_local_get() || process->proc_name.jobid != node.card().job ||
        !OPAL_PROC_ON_LOCAL_NODE(process->proc_flags)) {
      continue;
    }
    if (const auto card = card_of(*process)) found.emplace(process->proc_name.vpid, *card);
  }
  std::vector<Card> cards;
  cards.reserve(found.size());
  for (const auto& [rank, card] : found) cards.push_back(card);

  node.join(cards);
  for (Peer* peer = node.members().data(); const auto& [rank, card] : found) members_[rank] = peer++;
  if (node.home().layout().board_bytes != 0) board.emplace(node.home());
  has_other_transports_ = cards.size() < static_cast<size_t>(ompi_proc_world_size());
  waiter.start();
  if (OMPI_MAJOR_VERSION >= 5) opal_progress_register_lp(listen_for_guests);
  before_end_without_fence([] { guarded([] { instance_->send_backlog(); }); });
}

// Open MPI takes these messages for sent, and their receivers may still be waiting for them.
void Runtime::send_backlog() {
  waiter.wait_until(Awaited::unknown, [this] {
    const std::lock_guard guard(node.lock());
    return std::ranges::all_of(node.members(), [](const Peer& peer) { return peer.messages.empty(); });
  });
}

void Runtime::admit_threads() {
  // The ranks have already agreed to mix the lane with ob1, which threads must not do.
  if ((has_other_transports() || node.has_guests()) && all_members(&Card::wants_lane)) {
    fail(
        "a session asks for MPI_THREAD_MULTIPLE after MPI_Init did not. Ask for it in MPI_Init_thread too, "
        "or run with --mca pml_sm_ll_enable 0.");
  }
  node.lock().enable();
}

Peer* Runtime::reach(const opal_proc_t& process) {
  if (process.proc_name.jobid == node.card().job) return member(process.proc_name);
  has_other_transports_ = true;
  const std::optional<Card> card = card_of(process);
  if (!card || card->host != node.card().host) return nullptr;
  const std::lock_guard guard(node.lock());
  return &node.guest(*card);
}

Peer* Runtime::member(opal_process_name_t name) {
  if (name.jobid != node.card().job) return nullptr;
  const auto found = members_.find(name.vpid);
  return found != members_.end() ? found->second : nullptr;
}

std::optional<Card> Runtime::card_of(const opal_proc_t& process) const {
  return fetch<Card>(component_, process);
}

bool Runtime::all_members(bool Card::*property) {
  return std::ranges::all_of(node.members(), [&](const Peer& peer) { return peer.card.*property; });
}

void Runtime::progress() {
  is_for_waiter_.store(true, std::memory_order_relaxed);
  opal_progress();
  is_for_waiter_.store(false, std::memory_order_relaxed);
}

bool Runtime::progress_and_report() {
  // Transports that are not ours say nothing, but an idle call is much quicker than this.
  constexpr auto kCallThatMovedData = 30us;
  const Clock::time_point start = Clock::now();
  progress();
  const bool took_long = has_other_transports() && Clock::now() - start > kCallThatMovedData;
  return other_transport_was_active.exchange(false, std::memory_order_relaxed) || took_long;
}

}  // namespace sm_ll::mca
