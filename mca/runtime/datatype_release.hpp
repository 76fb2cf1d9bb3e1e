// The last reference to a datatype runs its attributes' callbacks, which may call MPI. That must not happen
// in a poll or under the node's lock.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Drops a reference, but leaves the last one to finish_datatype_releases.
void release_quietly(ompi_datatype_t* type);

// Call outside a poll, without the lock.
void finish_datatype_releases();

}  // namespace sm_ll::mca
