// The counters, as MPI_T variables and as a report at MPI_Finalize.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

void declare_counters(const mca_base_component_t& component);
void print_report();

}  // namespace sm_ll::mca
