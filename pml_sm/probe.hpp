// The arguments of the PML's probe calls.
#pragma once

#include "mca/compat/open_mpi.hpp"
#include "pml_sm/match_queue.hpp"

namespace sm_ll::lane {

struct Probe {
  Pattern wanted;
  ompi_communicator_t* communicator;
  ompi_message_t** handle;  // Null for a plain probe, which leaves the message queued.
  ompi_status_public_t* status;
};

}  // namespace sm_ll::lane
