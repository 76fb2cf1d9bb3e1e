// What we read from Open MPI's communicators.
#pragma once

#include "mca/open_mpi.hpp"

namespace sm_ll::mca {

inline uint32_t context_id(const ompi_communicator_t& communicator) { return communicator.c_contextid; }

// Whether every member knows the communicator by the same context id.
inline bool has_common_context_id(const ompi_communicator_t& /*communicator*/) { return true; }

// Does not make Open MPI create its record of that process.
inline opal_process_name_t name_in(ompi_group_t* group, int rank) {
  return ompi_group_get_proc_name(group, rank);
}

}  // namespace sm_ll::mca
