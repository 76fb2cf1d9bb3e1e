// Which of our parameters are set, whether their values are allowed, and which names only look like ours.
#pragma once

#include "info/open_mpi.hpp"

namespace sm_ll::info {

Finding examine_parameters(const OpenMpi& open_mpi);

}  // namespace sm_ll::info
