// What would carry a job's messages, within the node and between nodes.
#pragma once

#include <vector>

#include "info/open_mpi.hpp"

namespace sm_ll::info {

// Runs a job of one rank, so call it only if nothing else is known to stop one.
std::vector<Finding> examine_transports(const OpenMpi& open_mpi);

}  // namespace sm_ll::info
