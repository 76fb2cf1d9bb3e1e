// Which of our components Open MPI would load, and with what settings.
#pragma once

#include <vector>

#include "info/open_mpi.hpp"

namespace sm_ll::info {

// Empty if Open MPI has not answered.
std::vector<Finding> examine_selection(const OpenMpi& open_mpi);

}  // namespace sm_ll::info
