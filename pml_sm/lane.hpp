// The lane's state in this process.
#pragma once

#include "mca/compat/communicator.hpp"
#include "mca/runtime/datatype.hpp"
#include "mca/runtime/runtime.hpp"
#include "pml_sm/inbox.hpp"

namespace sm_ll::lane {

static_assert(MPI_ANY_SOURCE == kAny && MPI_ANY_TAG == kAny);

struct Lane {
  Lane(mca::Runtime& its_runtime, const mca_pml_base_module_t& wrapped, UnexpectedLimitSettings ceiling)
      : runtime(its_runtime),
        node(runtime.node),
        waiter(runtime.waiter),
        inbox(node, runtime.rendezvous, ceiling),
        ob1(wrapped) {}

  mca::Runtime& runtime;
  Node& node;
  Waiter& waiter;
  Inbox inbox;
  mca_pml_base_module_t ob1;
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
    return {Pattern(communicator->c_my_rank, tag).key(), mca::context_id(*communicator)};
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

// Each fills in its part of the PML's table.
void install_communicators(mca_pml_base_module_t& table);
void install_sends(mca_pml_base_module_t& table);
void install_receives(mca_pml_base_module_t& table);
void install_probes(mca_pml_base_module_t& table);
void install_waits(ompi_request_fns_t& table);
// When Open MPI starts again it fills the PML's table anew, but not this one.
void remove_waits(ompi_request_fns_t& table);

// Waits for one of ob1's requests, napping if it takes long, and frees it.
int finish_blocking(ompi_request_t* request, ompi_status_public_t* status);

}  // namespace sm_ll::lane
