// The lane's state in this process.
#pragma once

#include "mca/compat/communicator.hpp"
#include "mca/runtime/datatype.hpp"
#include "mca/runtime/runtime.hpp"
#include "pml_sm/remote_receives.hpp"

namespace sm_ll::lane {

static_assert(MPI_ANY_SOURCE == kAny && MPI_ANY_TAG == kAny);

struct Lane {
  Lane(mca::Runtime& its_runtime, const mca_pml_base_module_t& wrapped, UnexpectedLimitSettings ceiling)
      : runtime(its_runtime),
        node(runtime.node),
        waiter(runtime.waiter),
        inbox(node, runtime.rendezvous, ceiling),
        network(wrapped) {}

  mca::Runtime& runtime;
  Node& node;
  Waiter& waiter;
  Inbox inbox;
  mca_pml_base_module_t network;  // The PML that Open MPI chose, for all ranks outside the job's segment.
  RemoteReceives remote{node, inbox, network};
  // By context id and local rank: see Route.
  std::unordered_map<uint32_t, std::vector<uint16_t>> times_shared;
};

// Set while the lane's entry points are installed. It lives until the next one replaces it.
inline Lane* the_lane = nullptr;

inline Context& context_of(const ompi_communicator_t* communicator) {
  return Contexts::at(mca::context_id(*communicator));
}

// Another thread may free a communicator while a blocking call waits on it.
class KeepAlive {
 public:
  explicit KeepAlive(ompi_communicator_t* communicator)
      : communicator_(the_lane->node.lock().is_enabled() ? communicator : nullptr) {
    if (communicator_ != nullptr) OBJ_RETAIN(communicator_);
  }
  KeepAlive(const KeepAlive&) = delete;
  KeepAlive& operator=(const KeepAlive&) = delete;
  ~KeepAlive() {
    if (communicator_ != nullptr) OBJ_RELEASE(communicator_);
  }

 private:
  ompi_communicator_t* communicator_;
};

// The arguments that sends and receives have in common.
struct Call {
  mca::TypedBuffer buffer;
  int rank;
  int tag;
  ompi_communicator_t* communicator;

  Context& context() const { return context_of(communicator); }
  Envelope envelope() const {
    return {Pattern(communicator->c_my_rank, tag).key(), context().route(rank).context};
  }

  void prepare(Receive& receive) const {
    receive.pattern = {rank, tag};
    receive.capacity = buffer.bytes();
    receive.cursor = buffer.cursor(mca::Access::write);
  }
};

// Leaves MPI_ERROR alone, as calls that complete one request must.
inline void describe(ompi_status_public_t* status, Pattern message, size_t bytes) {
  if (status == MPI_STATUS_IGNORE) return;
  status->MPI_SOURCE = message.source();
  status->MPI_TAG = message.tag();
  status->_ucount = bytes;
  status->_cancelled = 0;
}

inline int error_of(const Receive& receive) {
  return receive.is_truncated() ? MPI_ERR_TRUNCATE : MPI_SUCCESS;
}

// Puts the lane in front of the PML that was selected.
void install_lane(mca::Runtime& runtime, UnexpectedLimitSettings limit);

// Each fills in its part of the PML's table.
void install_communicators(mca_pml_base_module_t& table);
void install_sends(mca_pml_base_module_t& table);
void install_receives(mca_pml_base_module_t& table);
void install_probes(mca_pml_base_module_t& table);
void install_waits(ompi_request_fns_t& table);

// Waits for a request, napping if it takes long, and frees it.
int finish_blocking(ompi_request_t* request, ompi_status_public_t* status);

}  // namespace sm_ll::lane
