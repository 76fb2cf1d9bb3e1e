// Open MPI 4.1: the first file of a name on the component path wins, and it has an openib of its own. Our
// folder cannot go first, because the scan ends at a folder that is missing, as ours is in many containers.
#pragma once

#include <string>

struct mca_base_framework_t;

namespace sm_ll::mca {

// Makes Open MPI load the component from this folder. Call before the framework is registered.
void prefer_component(mca_base_framework_t& framework, const std::string& name, const std::string& folder);

}  // namespace sm_ll::mca
