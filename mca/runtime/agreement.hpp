// Ranks may differ in their settings, their GPUs and even their components. A part runs only where all the
// ranks that need it want it; else they all leave the work to Open MPI, and one says why.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// The lane joins the ranks of one node, so each node decides for itself. Call once, after the join.
bool lane_is_agreed();

// For the coll component's init_query: whether this rank wants collectives.
bool offer_collectives();

// Alike on all ranks of the communicator. Collective among those that offer them, if it is MPI_COMM_WORLD.
bool collectives_are_agreed(ompi_communicator_t& communicator);

}  // namespace sm_ll::mca
