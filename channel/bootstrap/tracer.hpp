// Under Yama, only the descendants of one process that we name may use CMA on us.
#pragma once

#include <sys/types.h>

#include <optional>

namespace sm_ll {

// The nearest ancestor that all of the node's ranks share: mpirun, its daemon or slurmstepd. Empty for a
// process that no launcher started, or that cannot see it, as in a PID namespace.
std::optional<pid_t> find_launcher();

// Names the launcher, and never "anyone".
void allow_launchers_ranks_to_copy();

}  // namespace sm_ll
