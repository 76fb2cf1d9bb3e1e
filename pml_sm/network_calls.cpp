#include "pml_sm/network_calls.hpp"

#include <dlfcn.h>

#include "mca/compat/instance.hpp"
#include "mca/runtime/network_progress.hpp"
#include "pml_sm/lane.hpp"

namespace sm_ll::lane {
namespace {

using Table = mca_pml_base_module_t;

Table lane_calls;
Table network_calls;
int (*progress_ucx)() = nullptr;  // Null also if this build of Open MPI hides it.
const Lock* node_lock = nullptr;
std::atomic<int> calls_left = tuning::kNetworkCallsPerPoll;  // Relaxed: threads may miss a count.

bool is_time_to_poll() {
  const int left = calls_left.load(std::memory_order_relaxed) - 1;
  calls_left.store(left, std::memory_order_relaxed);
  return left < 0;
}

[[gnu::noinline]] void poll_now() {
  calls_left.store(tuning::kNetworkCallsPerPoll, std::memory_order_relaxed);
  opal_progress();
}

template <auto kCall, class... Arguments>
[[gnu::noinline]] int poll_and_call(Arguments... arguments) {
  poll_now();
  return (lane_calls.*kCall)(arguments...);
}

// Every path ends in a jump, so that no register has to be saved.
template <auto kCall, bool kBlocks, class... Arguments>
[[gnu::always_inline]] inline int route(bool is_remote, Arguments... arguments) {
  if (!is_remote) return (lane_calls.*kCall)(arguments...);
  if (kBlocks && is_time_to_poll()) [[unlikely]]
    return poll_and_call<kCall>(arguments...);
  return (network_calls.*kCall)(arguments...);
}

template <auto kCall, bool kBlocks, class... Handle>
int route_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
               mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator, Handle... handle) {
  return route<kCall, kBlocks>(context_of(communicator).peer(rank) == nullptr, buffer, count, type, rank, tag,
                               mode, communicator, handle...);
}

template <auto kCall, bool kBlocks, class Result>
int route_receive(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                  ompi_communicator_t* communicator, Result result) {
  const Context& context = context_of(communicator);
  return route<kCall, kBlocks>(
      rank != kAny && context.peer(rank) == nullptr && !node_lock->is_enabled() && context.gate.is_open(),
      buffer, count, type, rank, tag, communicator, result);
}

}  // namespace

void install_network_calls(Table& table) {
  lane_calls = table;
  void* progress = mca::selected_pml() == "ucx" ? dlsym(RTLD_DEFAULT, "mca_pml_ucx_progress") : nullptr;
  progress_ucx = reinterpret_cast<int (*)()>(progress);
  node_lock = &the_lane->node.lock();
  network_calls = the_lane->network;
  table.pml_send = route_send<&Table::pml_send, true>;
  table.pml_isend = route_send<&Table::pml_isend, false, ompi_request_t**>;
  table.pml_recv = route_receive<&Table::pml_recv, true>;
  table.pml_irecv = route_receive<&Table::pml_irecv, false>;
}

void poll_network() {
  if (is_time_to_poll()) return poll_now();
  if (progress_ucx == nullptr) return mca::progress_network();
  progress_ucx();
}

}  // namespace sm_ll::lane
