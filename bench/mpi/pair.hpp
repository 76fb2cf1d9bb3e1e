// Two ranks of a larger job, which are timed while the others sleep.
#pragma once

#include <array>
#include <span>

#include "bench/mpi/api.hpp"

namespace sm_ll::bench {

using Pair = std::array<int, 2>;  // ranks of MPI_COMM_WORLD

// Called by the two alone. Made at the first call, and kept.
MPI_Comm communicator_of(Pair pair);

// Called by the two and the senders. Each sender exchanges small messages with both, and so takes whatever
// a transport keeps for its first or its regular partners.
void meet_senders(Pair pair, std::span<const int> senders);

}  // namespace sm_ll::bench
