// What the ranks of this host would get: shared memory, and the kernel's single copy.
#pragma once

#include "info/open_mpi.hpp"

namespace sm_ll::info {

Finding examine_memory(const OpenMpi& open_mpi, uint32_t ranks);
// One line for each size and choice of path.
Finding examine_plan(const OpenMpi& open_mpi, uint32_t ranks);

// Forks, so call it before any thread is started.
Finding examine_single_copy(const OpenMpi& open_mpi);

}  // namespace sm_ll::info
