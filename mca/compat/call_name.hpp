// Which MPI call this thread is in. It is read off the stack, so no call pays for it.
#pragma once

#include <string>
#include <string_view>

namespace sm_ll::mca {

// Such as "MPI_Recv"; the innermost, if one has called another. "an MPI call" if none is found. Slow.
std::string current_call_name();

// Whether that is the innermost call, and we are not merely in the progress that it makes. Slow.
bool is_called_by(std::string_view call);

}  // namespace sm_ll::mca
