// Whether ranks that were started as we were could allow each other CMA under Yama.
#pragma once

#include <vector>

#include "info/finding.hpp"

namespace sm_ll::info {

// Empty unless srun or mpirun started us.
std::vector<Finding> examine_launcher();

}  // namespace sm_ll::info
