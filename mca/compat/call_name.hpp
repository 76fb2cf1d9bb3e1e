// Which MPI call this thread is in. It is read off the stack, so no call pays for it.
#pragma once

#include <string>

namespace sm_ll::mca {

// Such as "MPI_Recv"; the innermost, if one has called another. "an MPI call" if none is found. Slow.
std::string current_call_name();

}  // namespace sm_ll::mca
