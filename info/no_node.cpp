// Stands in for node.cpp, launcher.cpp and job.cpp in a build without the shared-memory transport.
#include <stdexcept>

#include "info/job.hpp"
#include "info/launcher.hpp"
#include "info/node.hpp"

namespace sm_ll::info {

Finding examine_memory(const OpenMpi&, uint32_t) {
  return {"memory", Status::note, "not examined, since this build has no shared-memory transport"};
}

Finding examine_plan(const OpenMpi&, uint32_t) {
  return {"plan", Status::note, "none, since this build has no shared-memory transport"};
}

Finding examine_single_copy(const OpenMpi&) {
  return {"single_copy", Status::note, "not examined, since this build has no shared-memory transport"};
}

std::vector<Finding> examine_launcher() { return {}; }

bool print_job(pid_t) { throw std::runtime_error("this build has no shared-memory transport"); }

}  // namespace sm_ll::info
