// Open MPI loads a component built for any other version, although its structures change between them.
// To say so, or to keep quiet, we must get loaded: a symbol that only one version has is declared weak.
#pragma once

#include <optional>
#include <string>

namespace sm_ll::mca {

std::string built_for_version();
std::string running_version();

// The reason why this build must not run in this process, if there is one.
std::optional<std::string> version_mismatch();

// Call first in a BTL's register function: ends a job that asked for a build for another Open MPI.
void require_matching_version();

}  // namespace sm_ll::mca
