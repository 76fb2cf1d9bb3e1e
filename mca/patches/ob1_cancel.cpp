#include "mca/patches/ob1_cancel.hpp"

#include <atomic>
#include <utility>

#include "mca/compat/instance.hpp"
#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {
namespace {

std::recursive_mutex matching;  // A delivery's callback may cancel.
mca_pml_base_module_irecv_fn_t ob1_irecv = nullptr;
mca_pml_base_module_irecv_init_fn_t ob1_irecv_init = nullptr;
std::atomic<ompi_request_cancel_fn_t> ob1_cancel = nullptr;  // Relaxed: every thread stores the same.

int cancel_between_matches(ompi_request_t* request, int flag) {
  const auto guard = hold_off_cancels();
  return ob1_cancel.load(std::memory_order_relaxed)(request, flag);
}

template <auto& kStock>
int make_receive(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                 ompi_communicator_t* communicator, ompi_request_t** handle) {
  const int error = kStock(buffer, count, type, rank, tag, communicator, handle);
  // ob1 recycles its requests.
  if (error == OMPI_SUCCESS && (*handle)->req_cancel != cancel_between_matches)
    ob1_cancel.store(std::exchange((*handle)->req_cancel, cancel_between_matches), std::memory_order_relaxed);
  return error;
}

}  // namespace

std::unique_lock<std::recursive_mutex> hold_off_cancels() {
  return opal_using_threads() ? std::unique_lock(matching) : std::unique_lock(matching, std::defer_lock);
}

void mend_ob1_cancel() {
  if (selected_pml() != "ob1" || !has_threads()) return;
  ob1_irecv = std::exchange(mca_pml.pml_irecv, make_receive<ob1_irecv>);
  ob1_irecv_init = std::exchange(mca_pml.pml_irecv_init, make_receive<ob1_irecv_init>);
}

}  // namespace sm_ll::mca
