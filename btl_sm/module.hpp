// The BTL module: Open MPI's function table over the messenger and the remote access.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::btl {

mca_btl_base_module_t& start_module(mca_btl_base_component_t& component);
int progress();

}  // namespace sm_ll::btl
