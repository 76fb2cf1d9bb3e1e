// The way to a network that is fast enough for the lane's entry points to show in its latency.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::lane {

// Puts a test for a remote peer in front of the lane's sends and receives.
void install_network_calls(mca_pml_base_module_t& table);

// A remote call that ends soon never polls the node. Call for each, so that a run of them cannot starve it.
void count_network_call();

}  // namespace sm_ll::lane
