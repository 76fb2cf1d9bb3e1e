// What we read from Open MPI's communicators.
#pragma once

#include "mca/compat/open_mpi.hpp"

#if OMPI_MAJOR_VERSION < 5
#pragma weak ompi_group_get_proc_ptr_raw  // See mca/compat/version.hpp.
#endif

namespace sm_ll::mca {

// has_common_context_id: whether every member knows the communicator by the same id. All answer alike.
#if OMPI_MAJOR_VERSION < 5
inline uint32_t context_id(const ompi_communicator_t& communicator) { return communicator.c_contextid; }
inline bool has_common_context_id(const ompi_communicator_t& /*communicator*/) { return true; }
#else
inline uint32_t context_id(const ompi_communicator_t& communicator) { return communicator.c_index; }
// Not for one that was made from groups alone, as in a session; but again for one derived from that.
inline bool has_common_context_id(const ompi_communicator_t& communicator) {
  return OMPI_COMM_IS_GLOBAL_INDEX(&communicator) != 0;
}
#endif

inline bool is_own_name(opal_process_name_t name) {
  const opal_process_name_t own = opal_proc_local_get()->proc_name;
  return name.jobid == own.jobid && name.vpid == own.vpid;
}

// Does not make Open MPI create its record of that process.
inline opal_process_name_t name_in(ompi_group_t* group, int rank) {
  return ompi_group_get_proc_name(group, rank);
}

}  // namespace sm_ll::mca
