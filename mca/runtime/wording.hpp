// How the answers of a rank and the job's summary put things.
#pragma once

#include <string>

#include "mca/compat/open_mpi.hpp"
#include "posix/clock.hpp"

namespace sm_ll::mca {

std::string in_bytes(uint64_t bytes);
std::string in_seconds(Clock::duration time);
// "1 message", "2 messages".
std::string counted(uint64_t count, const std::string& noun);

std::string name_of(const ompi_communicator_t& communicator);
// "rank 1, tag 7, on MPI_COMM_WORLD". The rank is the job's; the communicator's follows if it differs.
std::string describe_envelope(const ompi_communicator_t& communicator, int peer, int tag);

}  // namespace sm_ll::mca
