// The BTL module: Open MPI's function table over the messenger and the remote access.
#pragma once

#include "channel/node.hpp"
#include "mca/compat/open_mpi.hpp"

namespace sm_ll::btl {

struct Options {
  NodeSettings node;
  bool allows_cma;
  bool has_threads;
  bool reports;
};

mca_btl_base_module_t& start_module(mca_btl_base_component_t& component, Options options);
int progress();

}  // namespace sm_ll::btl
