#include "mca/patches/ucx_endpoints.hpp"

#include <chrono>
#include <mutex>

#include "mca/compat/instance.hpp"
#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

#ifdef OMPI_PROC_ENDPOINT_TAG_PML  // Not in a build without UCX.
namespace {

using Table = mca_pml_base_module_t;

Table stock;

// Relaxed: whoever uses the endpoint first takes the lock of UCX's worker, under which it was made.
bool has_endpoint(const ompi_proc_t& peer) {
  return __atomic_load_n(&peer.proc_endpoints[OMPI_PROC_ENDPOINT_TAG_PML], __ATOMIC_RELAXED) != nullptr;
}

[[gnu::noinline]] int connect(ompi_communicator_t* communicator, int rank) {
  static std::timed_mutex connecting;
  ompi_proc_t* peer = ompi_comm_peer_lookup(communicator, rank);
  if (has_endpoint(*peer)) return OMPI_SUCCESS;
  // Not for ever: in a completion's callback we may hold the worker's lock, which the mutex's owner needs.
  const std::unique_lock guard(connecting, std::chrono::seconds(10));
  return has_endpoint(*peer) ? OMPI_SUCCESS : stock.pml_add_procs(&peer, 1);
}

template <auto kSend, class... Handle>
int connect_and_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                     mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator, Handle... handle) {
  if (opal_using_threads()) {
    if (const int error = connect(communicator, rank); error != OMPI_SUCCESS) return error;
  }
  return (stock.*kSend)(buffer, count, type, rank, tag, mode, communicator, handle...);
}

}  // namespace

void mend_ucx_endpoints() {
  if (selected_pml() != "ucx" || !(kSessionsMayBringThreads || has_threads())) return;
  stock = mca_pml;
  mca_pml.pml_send = connect_and_send<&Table::pml_send>;
  mca_pml.pml_isend = connect_and_send<&Table::pml_isend, ompi_request_t**>;
  mca_pml.pml_isend_init = connect_and_send<&Table::pml_isend_init, ompi_request_t**>;
}
#else
void mend_ucx_endpoints() {}
#endif

}  // namespace sm_ll::mca
