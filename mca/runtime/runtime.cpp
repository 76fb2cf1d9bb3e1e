#include "mca/runtime/runtime.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "channel/bootstrap/tracer.hpp"
#include "mca/compat/activity.hpp"
#include "mca/compat/communicator.hpp"
#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/modex.hpp"
#include "mca/compat/placement.hpp"
#include "mca/patches/buffered_restart.hpp"
#include "mca/patches/buffered_to_dead.hpp"
#include "mca/patches/ob1_cancel.hpp"
#include "mca/patches/ofi_cancel.hpp"
#include "mca/patches/ofi_matched_receive.hpp"
#include "mca/patches/pml_choice.hpp"
#include "mca/patches/request_errors.hpp"
#include "mca/patches/truncated_put.hpp"
#include "mca/patches/ucx_endpoints.hpp"
#include "mca/runtime/datatype_release.hpp"
#include "mca/runtime/network_progress.hpp"
#include "mca/runtime/report.hpp"
#include "mca/runtime/summary.hpp"

namespace sm_ll::mca {
namespace {

mca_pml_base_module_add_procs_fn_t stock_add_procs = nullptr;

// Open MPI's locality flags cannot be trusted across jobs. Other jobs are reached through abstract sockets,
// which belong to one network namespace of one running kernel.
uint64_t host_identity() {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  struct stat network{};
  stat("/proc/self/ns/net", &network);
  return std::hash<std::string>()(boot + " " + std::to_string(network.st_ino) + " " + host_name());
}

// As the parent of our user namespace knows it: every rootless container has a user 0.
uint32_t user_identity() {
  const uint32_t own = geteuid();
  std::ifstream map("/proc/self/uid_map");
  for (uint32_t inner = 0, outer = 0, count = 0; map >> inner >> outer >> count;) {
    if (own - inner < count) return outer + (own - inner);
  }
  return own;
}

ModexRecord own_record(const Settings& settings, bool has_btl) {
  const Placement placement = own_placement();
  ModexRecord record;
  record.job = opal_proc_local_get()->proc_name.jobid;
  record.ranks_on_node = static_cast<uint32_t>(opal_process_info.num_local_peers) + 1;
  record.host = host_identity();
  record.socket = placement.socket;
  record.cache = placement.cache;
  record.numa_node = placement.numa_node;
  record.user = user_identity();
  record.has_threads = has_threads();
  record.has_btl = has_btl;
  record.uses_gpu = uses_gpu();
  record.allows_cma = settings.allows_cma;
  record.wants_summary = settings.report == Report::summary;
  return record;
}

NodeSettings completed(NodeSettings settings) {
  if (opal_process_info.job_session_dir != nullptr) settings.folder = opal_process_info.job_session_dir;
  settings.place = prefer_numa_node;
  settings.is_oversubscribed = chosen_yield_when_idle();
  return settings;
}

int listen_for_other_jobs() {
  Node& node = Runtime::get()->node;
  if (!has_met_other_job() || node.has_other_jobs()) return 0;
  guarded([&] {
    const std::lock_guard guard(node.lock());
    node.expect_other_jobs();
  });
  return 0;
}

int progress_callback() {
  if (skips_node.load(std::memory_order_relaxed)) return 1;  // Open MPI would yield on 0.
  return guarded([] { return Runtime::get()->progress_node(); });
}

// A wrapper such as monitoring may have taken our place in the table, and still calls us.
int join_and_add_procs(ompi_proc_t** processes, size_t count) {
  guarded([&] {
    Runtime& runtime = *Runtime::get();
    if (!runtime.node.has_joined()) runtime.join({reinterpret_cast<opal_proc_t**>(processes), count});
  });
  return stock_add_procs(processes, count);
}

}  // namespace

Counters counters;
std::atomic<bool> skips_node = false;
Runtime* Runtime::instance_ = nullptr;

void make_wish(Part part, bool (*is_wanted)()) {
  guarded([&] {
    if (Runtime* runtime = Runtime::get()) runtime->wish(part, is_wanted());
  });
}

void Runtime::start(bool has_btl) {
  instance_ = new Runtime(has_btl);
  publish(runtime_identity(), instance_->published_record());
}

void Runtime::end() {
  if (instance_ != nullptr && instance_->settings.report == Report::counters) print_report();
  delete std::exchange(instance_, nullptr);
}

Runtime::Runtime(bool has_btl)
    : settings(read_settings()), node(own_record(settings, has_btl), completed(settings.node), counters) {
  if (settings.allows_cma && node.record().ranks_on_node > 1) allow_launchers_ranks_to_copy();
}

Runtime::~Runtime() {
  opal_progress_unregister(progress_callback);
  opal_progress_unregister(listen_for_other_jobs);
  restore_request_functions();
  forget_pml_choice();
  stock_add_procs = nullptr;
}

ModexRecord Runtime::published_record() const {
  ModexRecord record = node.record();
  record.joins_under_any_pml = joins_under_any_pml_;
  return record;
}

void Runtime::wish(Part part, bool is_wanted) {
  const ModexRecord& record = node.record();
  const bool is_possible = is_wanted && !record.uses_gpu && !has_fault_tolerance();
  node.set_wishes(part == Part::lane ? is_possible : record.wants_lane,
                  part == Part::collectives ? is_possible : record.wants_collectives);
  joins_under_any_pml_ = true;
  publish(runtime_identity(), published_record());
}

void Runtime::join_at_first_add_procs() {
  if (stock_add_procs == nullptr) stock_add_procs = std::exchange(mca_pml.pml_add_procs, join_and_add_procs);
}

void Runtime::join(std::span<opal_proc_t*> processes) {
  const bool is_ob1 = selected_pml_uses_btls();
  std::map<opal_vpid_t, ModexRecord> found;
  for (const opal_proc_t* process : processes) {
    const opal_process_name_t name = process->proc_name;
    if (name.jobid != node.record().job ||
        !(is_own_name(name) || OPAL_PROC_ON_LOCAL_NODE(process->proc_flags)))
      continue;
    names_on_node_.push_back(name);
    const std::optional<ModexRecord> record = record_of(name);
    if (record && (is_ob1 || record->joins_under_any_pml)) found.emplace(name.vpid, *record);
  }
  std::vector<ModexRecord> records;
  records.reserve(found.size());
  for (const auto& [rank, record] : found) records.push_back(record);

  node.join(records);
  for (Endpoint* peer = node.endpoints().data(); const auto& [rank, record] : found) members_[rank] = peer++;
  has_other_transports_ = records.size() < static_cast<size_t>(ompi_proc_world_size());
  waiter.start(&informant.emplace(node, waiter));
  opal_progress_register(progress_callback);
  if (kOtherJobsMaySendFirst) opal_progress_register_lp(listen_for_other_jobs);
  before_end_without_fence([] { guarded([] { instance_->send_backlog(); }); });

  forget_pml_choice();
  guard_truncated_puts();
  mend_ob1_cancel();
  mend_ucx_endpoints();
  mend_request_errors();
  mend_buffered_sends_to_dead();
  mend_buffered_restarts();
  mend_ofi_cancel();
  mend_ofi_matched_receives();
  if (on_join != nullptr) on_join();
  if (settings.report == Report::summary) prepare_summary();
}

// Open MPI takes these messages for sent, and their receivers may still be waiting for them.
void Runtime::send_backlog() {
  waiter.wait_until(Awaited::unknown, [this] {
    const std::lock_guard guard(node.lock());
    return node.backlog().is_empty() && rendezvous.copied_bytes == 0;
  });
}

Endpoint* Runtime::reach(const opal_proc_t& process) {
  const ModexRecord& own = node.record();
  if (process.proc_name.jobid == own.job) {
    Endpoint* peer = local_endpoint(process.proc_name);
    return peer != nullptr && peer->record.has_btl ? peer : nullptr;
  }
  note_other_transports();
  const std::optional<ModexRecord> record = record_of(process.proc_name);
  // Users do not share memory. Another BTL, such as tcp, connects their jobs.
  if (!record || !record->has_btl || record->host != own.host || record->user != own.user) return nullptr;
  const std::lock_guard guard(node.lock());
  return &node.peer_of_other_job(*record);
}

Endpoint* Runtime::local_endpoint(opal_process_name_t name) {
  if (name.jobid != node.record().job) return nullptr;
  const auto found = members_.find(name.vpid);
  return found != members_.end() ? found->second : nullptr;
}

std::optional<ModexRecord> Runtime::record_of(opal_process_name_t name) {
  if (is_own_name(name)) return published_record();
  if (const Endpoint* peer = local_endpoint(name)) return peer->record;
  return fetch<ModexRecord>(runtime_identity(), {name.jobid, name.vpid});
}

int Runtime::progress_node() {
  // The launcher sets this only if it knows; it does not see affinity masks.
  if (node.is_oversubscribed()) opal_progress_yield_when_idle = true;
  // A session may bring threads into a running process, but must make progress to get a communicator.
  if (kSessionsMayBringThreads && !node.lock().is_enabled() && opal_using_threads()) node.lock().enable();

  // The wait loop polls by itself, and more here would only make messages unexpected. Open MPI yields on 0.
  const int moved = is_for_waiter_.load(std::memory_order_relaxed) ? node.poll() + 1 : node.poll_ready();
  if (progress_lane != nullptr) return moved + progress_lane();
  finish_datatype_releases();
  return moved;
}

void Runtime::progress() {
  is_for_waiter_.store(true, std::memory_order_relaxed);
  opal_progress();
  is_for_waiter_.store(false, std::memory_order_relaxed);
}

bool Runtime::progress_and_report() {
  const Clock::time_point start = Clock::now();
  progress();
  const bool took_long = has_other_transports() && Clock::now() - start > tuning::kCallThatMovedData;
  return other_transport_was_active.exchange(false, std::memory_order_relaxed) || took_long;
}

}  // namespace sm_ll::mca
