// Counts each message that is given to the PML, by its size and its path.
#include <algorithm>
#include <mutex>
#include <set>

#include "mca/compat/communicator.hpp"
#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/runtime/census.hpp"
#include "mca/runtime/runtime.hpp"

namespace sm_ll::mca {
namespace {

using Mode = mca_pml_base_send_mode_t;

struct Outgoing {
  uint64_t bytes;
  Census::Path path;
};

struct Persistent {
  ompi_request_start_fn_t start = nullptr;
  std::optional<Outgoing> message;
};

struct State {
  mca_pml_base_module_t pml{};
  std::set<opal_vpid_t> on_node;
  std::mutex mutex;
  // PMLs use a request again and keep its req_start, so an entry stays.
  std::unordered_map<ompi_request_t*, Persistent> persistent;
};
State* state = nullptr;

Census::Path path_to(const ompi_communicator_t& communicator, int rank) {
  Runtime& runtime = *Runtime::get();
  const opal_process_name_t name = name_in(communicator.c_remote_group, rank);
  if (name.jobid != runtime.node.record().job || !state->on_node.contains(name.vpid)) return Census::kOffNode;
  const Endpoint* peer = runtime.local_endpoint(name);
  if (peer == nullptr) return Census::kPastUs;
  const bool by_lane = runtime.has_lane && has_common_context_id(communicator);
  const bool by_btl = selected_pml_uses_btls() && runtime.node.record().has_btl && peer->record.has_btl;
  return by_lane || by_btl ? Census::kOurs : Census::kPastUs;
}

Outgoing outgoing(size_t count, const ompi_datatype_t* type, int rank,
                  const ompi_communicator_t* communicator) {
  return {count * type->super.size, path_to(*communicator, rank)};
}

void count_message(Outgoing message) {
  const auto& classes = Census::kLargestOfClass;
  const auto size_class =
      static_cast<size_t>(std::ranges::lower_bound(classes, message.bytes) - classes.begin());
  add_to(census.sent[size_class][message.path].messages);
  add_to(census.sent[size_class][message.path].bytes, message.bytes);
}

int counted_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, Mode mode,
                 ompi_communicator_t* communicator) {
  count_message(outgoing(count, type, rank, communicator));
  return state->pml.pml_send(buffer, count, type, rank, tag, mode, communicator);
}

int counted_isend(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, Mode mode,
                  ompi_communicator_t* communicator, ompi_request_t** request) {
  count_message(outgoing(count, type, rank, communicator));
  return state->pml.pml_isend(buffer, count, type, rank, tag, mode, communicator, request);
}

// MPI_Start goes to the request, and not to the PML's table.
int counted_start(size_t count, ompi_request_t** requests) {
  for (ompi_request_t*& request : std::span(requests, count)) {
    // MPI_Startall passes on the requests for MPI_PROC_NULL that lie between others.
    if (request == nullptr || request->req_start != counted_start) continue;
    const Persistent its = guarded([&] {
      const std::lock_guard guard(state->mutex);
      return state->persistent.at(request);
    });
    if (its.message) count_message(*its.message);
    if (const int error = its.start(1, &request); error != OMPI_SUCCESS) return error;
  }
  return OMPI_SUCCESS;
}

void follow(ompi_request_t& request, std::optional<Outgoing> message) {
  if (!message && request.req_start != counted_start) return;
  guarded([&] {
    const std::lock_guard guard(state->mutex);
    Persistent& its = state->persistent[&request];
    its.message = message;
    if (request.req_start != counted_start) its.start = std::exchange(request.req_start, counted_start);
  });
}

int counted_isend_init(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, Mode mode,
                       ompi_communicator_t* communicator, ompi_request_t** request) {
  const int error = state->pml.pml_isend_init(buffer, count, type, rank, tag, mode, communicator, request);
  if (error == OMPI_SUCCESS) follow(**request, outgoing(count, type, rank, communicator));
  return error;
}

int counted_irecv_init(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                       ompi_communicator_t* communicator, ompi_request_t** request) {
  const int error = state->pml.pml_irecv_init(buffer, count, type, rank, tag, communicator, request);
  if (error == OMPI_SUCCESS) follow(**request, std::nullopt);
  return error;
}

}  // namespace

void count_sends() {
  if (state == nullptr) state = new State;  // It lasts, like the lane's requests.
  state->pml = mca_pml;
  for (const opal_process_name_t name : Runtime::get()->names_on_node()) state->on_node.insert(name.vpid);
  mca_pml.pml_send = counted_send;
  mca_pml.pml_isend = counted_isend;
  mca_pml.pml_isend_init = counted_isend_init;
  mca_pml.pml_irecv_init = counted_irecv_init;
}

}  // namespace sm_ll::mca
