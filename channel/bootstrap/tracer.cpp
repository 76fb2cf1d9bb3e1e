#include "channel/bootstrap/tracer.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

namespace sm_ll {
namespace {

// The first line or entry of a file under /proc/PID that starts so, without that start.
std::string proc_entry(pid_t pid, const char* file, char separator, const std::string& start) {
  std::ifstream stream("/proc/" + std::to_string(pid) + "/" + file);
  for (std::string entry; std::getline(stream, entry, separator);) {
    if (entry.starts_with(start)) return entry.substr(start.size());
  }
  return {};
}

template <class Predicate>
std::optional<pid_t> nearest_ancestor(Predicate is_wanted) {
  pid_t ancestor = getppid();
  while (ancestor > 1 && !is_wanted(ancestor)) {
    ancestor =
        static_cast<pid_t>(std::strtol(proc_entry(ancestor, "status", '\n', "PPid:").c_str(), nullptr, 10));
  }
  return ancestor > 1 ? std::optional(ancestor) : std::nullopt;  // Every process descends from 1.
}

// By name, since a container's setuid starter hides its environment as slurmstepd does. Where /proc is
// mounted with hidepid, root's slurmstepd shows no name at all.
bool is_slurmstepd(pid_t pid) {
  const std::string name = proc_entry(pid, "status", '\n', "Name:\t");
  return name == "slurmstepd" || name.empty();
}

}  // namespace

std::optional<pid_t> find_launcher() {
  const char* job = std::getenv("PMIX_NAMESPACE");
  // The ranks of an mpirun inside an allocation inherit Slurm's variables, but get a job name of its own.
  if (job != nullptr && !std::string_view(job).starts_with("slurm.pmix.")) {
    // Wrapper scripts between us and the launcher were started with our job's name; the launcher was not.
    return nearest_ancestor(
        [job](pid_t pid) { return proc_entry(pid, "environ", '\0', "PMIX_NAMESPACE=") != job; });
  }
  return std::getenv("SLURM_STEP_ID") != nullptr ? nearest_ancestor(is_slurmstepd) : std::nullopt;
}

void allow_launchers_ranks_to_copy() {
  // Without Yama the call fails, and is not needed.
  if (const auto launcher = find_launcher()) prctl(PR_SET_PTRACER, *launcher, 0, 0, 0);
}

}  // namespace sm_ll
