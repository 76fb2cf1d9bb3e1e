#include "mca/compat/instance.hpp"

#include <unistd.h>

#include "ompi/runtime/mpiruntime.h"

#if OMPI_MAJOR_VERSION < 5
#include "opal/runtime/opal_params.h"
#else
#include "ompi/runtime/params.h"
#include "opal/mca/accelerator/base/base.h"
#include "opal/runtime/opal.h"
#pragma weak ompi_ftmpi_enabled  // See mca/compat/version.hpp.
#pragma weak ompi_request_is_failed_fn
#pragma weak opal_accelerator_base_selected_component
#pragma weak opal_finalize_append_cleanup
#pragma weak ompi_comm_num_dyncomm
#endif

namespace sm_ll::mca {

std::string_view selected_pml() { return mca_pml_base_selected_component.pmlm_version.mca_component_name; }

bool has_threads() { return ompi_mpi_thread_multiple || may_gain_threads(); }

int check_for_dead_peer([[maybe_unused]] ompi_request_t& request) {
#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
  if (ompi_request_is_failed(&request) && request.req_status.MPI_ERROR == MPI_ERR_PROC_FAILED_PENDING)
    return MPI_ERR_PROC_FAILED_PENDING;
#endif
  return MPI_SUCCESS;
}

bool has_lost_its_peer([[maybe_unused]] const ompi_request_t& request) {
#if OMPI_MAJOR_VERSION >= 5 && OPAL_ENABLE_FT_MPI
  return request.req_status.MPI_ERROR == MPI_ERR_PROC_FAILED;
#else
  return false;
#endif
}

#if OMPI_MAJOR_VERSION < 5

// 4.1 looks for a GPU only when it meets the first buffer. The driver's device files tell sooner.
bool uses_gpu() {
  return OPAL_CUDA_SUPPORT != 0 && opal_cuda_support &&
         (access("/dev/nvidiactl", F_OK) == 0 || access("/dev/dxg", F_OK) == 0);
}
bool has_fault_tolerance() { return false; }
bool may_gain_threads() { return false; }
bool has_met_other_job() { return false; }
void before_end_without_fence(void (* /*callback*/)()) {}

#else

bool uses_gpu() {
  return opal_accelerator_base_selected_component.base_version.mca_component_name != std::string_view("null");
}

bool has_fault_tolerance() {
#if OPAL_ENABLE_FT_MPI
  return ompi_ftmpi_enabled;
#else
  return false;
#endif
}

bool may_gain_threads() { return ompi_mpi_state != OMPI_MPI_STATE_INIT_STARTED; }

// A build that hides this count gets the safe answer.
bool has_met_other_job() { return &ompi_comm_num_dyncomm == nullptr || ompi_comm_num_dyncomm != 0; }

void before_end_without_fence(void (*callback)()) {
  const auto run = [](void* function) {
    if (ompi_mpi_state != OMPI_MPI_STATE_FINALIZE_PAST_COMM_SELF_DESTRUCT)
      reinterpret_cast<void (*)()>(function)();
  };
  opal_finalize_append_cleanup(run, "sm_ll", reinterpret_cast<void*>(callback));
}

#endif

}  // namespace sm_ll::mca
