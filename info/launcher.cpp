#include "info/launcher.hpp"

#include <cstdlib>
#include <fstream>

#include "channel/bootstrap/tracer.hpp"

namespace sm_ll::info {

std::vector<Finding> examine_launcher() {
  if (std::getenv("SLURM_STEP_ID") == nullptr && std::getenv("PMIX_NAMESPACE") == nullptr) return {};
  if (const std::optional<pid_t> launcher = find_launcher()) {
    std::string name = "another user's";
    std::getline(std::ifstream("/proc/" + std::to_string(*launcher) + "/comm"), name);
    return {
        {"launcher",
         Status::ok,
         "the descendants of process " + std::to_string(*launcher) + " (" + name + ") may use CMA on a rank",
         "",
         {{"pid", static_cast<uint64_t>(*launcher)}}}};
  }
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  if (scope == 0) return {{"launcher", Status::ok, "not among our ancestors, which matters only under Yama"}};
  return {{"launcher", Status::warning, "not among our ancestors, so Yama denies CMA between ranks",
           "Start the ranks in the launcher's PID namespace, or as root set kernel.yama.ptrace_scope to 0."}};
}

}  // namespace sm_ll::info
