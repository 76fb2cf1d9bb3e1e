#include "mca/runtime/runtime.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "channel/bootstrap/tracer.hpp"
#include "mca/compat/activity.hpp"
#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/modex.hpp"
#include "mca/compat/placement.hpp"

namespace sm_ll::mca {
namespace {

std::map<Part, bool (*)()> wishes;

bool is_wished(Part part) { return wishes.contains(part) && wishes[part]() && !needs_stock_paths(); }

// Open MPI's locality flags cannot be trusted across jobs. OtherJobs are reached through abstract sockets,
// which belong to one network namespace of one running kernel.
uint64_t host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network {};
  stat("/proc/self/ns/net", &network);
  return std::hash<std::string>()(boot + " " + std::to_string(network.st_ino) + " " + host_name());
}

ModexRecord own_record(bool allows_cma, bool has_threads) {
  const Placement placement = own_placement();
  ModexRecord record;
  record.job = opal_proc_local_get()->proc_name.jobid;
  record.ranks_on_node = static_cast<uint32_t>(opal_process_info.num_local_peers) + 1;
  record.host = host_identity();
  record.socket = placement.socket;
  record.cache = placement.cache;
  record.numa_node = placement.numa_node;
  record.has_threads = has_threads || may_gain_threads();
  record.allows_cma = allows_cma;
  return record;
}

NodeSettings completed(NodeSettings settings) {
  if (opal_process_info.job_session_dir != nullptr) settings.folder = opal_process_info.job_session_dir;
  settings.place = prefer_numa_node;
  settings.is_oversubscribed = chosen_yield_when_idle();
  return settings;
}

// Open MPI 5.0.7 calls add_procs for another job's rank only to send to it, but that rank may send first.
int listen_for_other_jobs() {
  Node& node = Runtime::get()->node;
  if (!has_met_other_job() || node.has_other_jobs()) return 0;
  guarded([&] {
    const std::lock_guard guard(node.lock());
    node.expect_other_jobs();
  });
  return 0;
}

}  // namespace

Counters counters;
Runtime* Runtime::instance_ = nullptr;

void make_wish(Part part, bool (*is_wanted)()) {
  guarded([&] {
    wishes[part] = is_wanted;
    if (Runtime* runtime = Runtime::get()) runtime->publish_record();
  });
}

Runtime::Runtime(const mca_base_component_t& component, NodeSettings settings, bool allows_cma,
                 bool has_threads)
    : node(own_record(allows_cma, has_threads), completed(std::move(settings)), counters),
      component_(component) {
  if (allows_cma && node.record().ranks_on_node > 1) allow_launchers_ranks_to_copy();
  publish_record();
  instance_ = this;
}

Runtime::~Runtime() {
  if (OMPI_MAJOR_VERSION >= 5) opal_progress_unregister(listen_for_other_jobs);
  if (on_end != nullptr) on_end();
  instance_ = nullptr;
}

void Runtime::publish_record() {
  node.set_wishes(is_wished(Part::lane), is_wished(Part::collectives));
  publish(component_, node.record());
}

void Runtime::join(std::span<opal_proc_t*> processes) {
  std::map<opal_vpid_t, ModexRecord> found{{opal_proc_local_get()->proc_name.vpid, node.record()}};
  for (const opal_proc_t* process : processes) {
    if (process == opal_proc_local_get() || process->proc_name.jobid != node.record().job ||
        !OPAL_PROC_ON_LOCAL_NODE(process->proc_flags)) {
      continue;
    }
    if (const auto record = record_of(*process)) found.emplace(process->proc_name.vpid, *record);
  }
  std::vector<ModexRecord> records;
  records.reserve(found.size());
  for (const auto& [rank, record] : found) records.push_back(record);

  node.join(records);
  for (Endpoint* peer = node.endpoints().data(); const auto& [rank, record] : found) members_[rank] = peer++;
  has_other_transports_ = records.size() < static_cast<size_t>(ompi_proc_world_size());
  waiter.start();
  if (OMPI_MAJOR_VERSION >= 5) opal_progress_register_lp(listen_for_other_jobs);
  before_end_without_fence([] { guarded([] { instance_->send_backlog(); }); });
}

// Open MPI takes these messages for sent, and their receivers may still be waiting for them.
void Runtime::send_backlog() {
  waiter.wait_until(Awaited::unknown, [this] {
    const std::lock_guard guard(node.lock());
    return node.backlog().is_empty() && rendezvous.copied_bytes == 0;
  });
}

void Runtime::admit_threads() {
  // The ranks have already agreed to mix the lane with ob1, which threads must not do.
  if ((has_other_transports() || node.has_other_jobs()) && all_local_ranks(&ModexRecord::wants_lane)) {
    fail(
        "a session asks for MPI_THREAD_MULTIPLE after MPI_Init did not. Ask for it in MPI_Init_thread too, "
        "or run with --mca pml_sm_ll_enable 0.");
  }
  node.lock().enable();
}

Endpoint* Runtime::reach(const opal_proc_t& process) {
  if (process.proc_name.jobid == node.record().job) return local_endpoint(process.proc_name);
  has_other_transports_ = true;
  const std::optional<ModexRecord> record = record_of(process);
  if (!record || record->host != node.record().host) return nullptr;
  const std::lock_guard guard(node.lock());
  return &node.peer_of_other_job(*record);
}

Endpoint* Runtime::local_endpoint(opal_process_name_t name) {
  if (name.jobid != node.record().job) return nullptr;
  const auto found = members_.find(name.vpid);
  return found != members_.end() ? found->second : nullptr;
}

std::optional<ModexRecord> Runtime::record_of(const opal_proc_t& process) const {
  return fetch<ModexRecord>(component_, process);
}

bool Runtime::all_local_ranks(bool ModexRecord::*property) {
  return std::ranges::all_of(node.endpoints(), [&](const Endpoint& peer) { return peer.record.*property; });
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
