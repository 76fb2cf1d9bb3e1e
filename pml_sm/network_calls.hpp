// The way to a network that is fast enough for the lane's entry points to show in its latency.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::lane {

// Puts a test for a remote peer in front of the lane's sends and receives.
void install_network_calls(mca_pml_base_module_t& table);

// Lets the network's PML take what has arrived. Now and then it polls everything, so that a run of remote
// calls that end soon cannot starve the node.
void poll_network();

}  // namespace sm_ll::lane
