// What a job over several nodes would get from this host: RDMA ports, locked memory and the path cache.
#pragma once

#include <vector>

#include "info/open_mpi.hpp"

namespace sm_ll::info {

std::vector<Finding> examine_fabric(const OpenMpi& open_mpi);

}  // namespace sm_ll::info
