#include "mca/patches/buffered_to_dead.hpp"

#include <atomic>
#include <cstdlib>

#include "mca/compat/instance.hpp"
#include "mca/compat/ob1.hpp"
#include "mca/compat/request.hpp"
#include "ompi/mca/pml/base/pml_base_bsend.h"

namespace sm_ll::mca {
namespace {

mca_pml_base_module_t ob1_calls;
std::atomic<ompi_request_cancel_fn_t> ob1_cancel_send = nullptr;

// Fault tolerance ends a send by cancelling it.
int give_back_and_cancel(ompi_request_t* request, int flag) {
  auto& send = *reinterpret_cast<Ob1Send*>(request);
  if (!is_complete(*request) && has_lost_its_peer(*request) && send.mode == MCA_PML_BASE_SEND_BUFFERED &&
      send.copy != send.base.req_addr) {
    // ob1 goes on trying to send it and never frees it, so it needs bytes that outlast the attached buffer.
    if (void* zeros = std::calloc(send.bytes, 1)) {
      opal_convertor_prepare_for_send(&send.base.req_convertor, &MPI_PACKED->super, send.bytes, zeros);
      mca_pml_base_bsend_request_fini(request);
    }
  }
  return ob1_cancel_send.load(std::memory_order_relaxed)(request, flag);
}

template <auto kMake>
int make_send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
              mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator, ompi_request_t** handle) {
  const int error = (ob1_calls.*kMake)(buffer, count, type, rank, tag, mode, communicator, handle);
  if (error == OMPI_SUCCESS && mode == MCA_PML_BASE_SEND_BUFFERED && *handle != &ompi_request_empty)
    wrap_cancel(**handle, give_back_and_cancel, ob1_cancel_send);
  return error;
}

int send_by_request(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                    mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator) {
  if (mode != MCA_PML_BASE_SEND_BUFFERED)
    return ob1_calls.pml_send(buffer, count, type, rank, tag, mode, communicator);
  ompi_request_t* request = nullptr;
  int error = make_send<&mca_pml_base_module_t::pml_isend>(buffer, count, type, rank, tag, mode, communicator,
                                                           &request);
  if (error != OMPI_SUCCESS) return error;
  error = ompi_request_wait(&request, MPI_STATUS_IGNORE);
  if (request != MPI_REQUEST_NULL) ompi_request_free(&request);  // A wait keeps a request that failed.
  return error;
}

}  // namespace

void mend_buffered_sends_to_dead() {
  if (selected_pml() != "ob1" || !has_fault_tolerance()) return;
  ob1_calls = mca_pml;
  mca_pml.pml_send = send_by_request;
  mca_pml.pml_isend = make_send<&mca_pml_base_module_t::pml_isend>;
  mca_pml.pml_isend_init = make_send<&mca_pml_base_module_t::pml_isend_init>;
}

}  // namespace sm_ll::mca
