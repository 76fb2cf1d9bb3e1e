// Open MPI loads a component that was built for any other Open MPI, although its structures change with the
// release and with the options of the build.
#pragma once

#include <optional>
#include <string>

namespace sm_ll::mca {

// Compares the headers that we were compiled with to the libraries in this process, and describes the first
// difference. Works before MPI_Init, and in any release.
std::optional<std::string> fingerprint_mismatch();

}  // namespace sm_ll::mca
