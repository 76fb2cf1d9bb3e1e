#include "info/trial.hpp"

#include <algorithm>
#include <cstdlib>

#include "info/command.hpp"
#include "info/prefix.hpp"
#include "mca/compat/selection.hpp"

namespace sm_ll::info {
namespace {

bool admits(const std::string& setting, const char* name) {
  const mca::Selection list{setting};
  return setting.empty() || list.lists(name) != list.excludes();
}

std::string setting_of(const OpenMpi& open_mpi, const std::string& framework) {
  const std::string setting = open_mpi.text(framework);
  if (setting.empty()) return framework + " is not set";
  return framework + " is \"" + setting + "\", from " + open_mpi.parameters().at(framework).source;
}

Finding btl(const OpenMpi& open_mpi, const Reply& trial) {
  const std::string setting = open_mpi.text("btl");
  Finding finding{"btl", Status::ok, setting_of(open_mpi, "btl"), "", {{"setting", setting}}};
  if (admits(setting, "sm_ll") || trial.after("trial lane: ") == "on") return finding;
  finding.status = Status::warning;  // No problem, since mpirun's own --mca overrides it.
  finding.text += ", which leaves sm_ll out";
  finding.remedy = "Unset btl, or pass --mca btl sm_ll,openib to mpirun.";
  return finding;
}

Finding pml(const OpenMpi& open_mpi, const Reply& trial) {
  const std::string selected = trial.after("trial pml: ");
  const std::string lane = trial.after("trial lane: ");
  Finding finding{"pml",
                  Status::ok,
                  (lane == "on" ? "sm_ll within the node, in front of " + selected
                                : selected + ", without the node-local lane") +
                      "; " + setting_of(open_mpi, "pml"),
                  "",
                  {{"setting", open_mpi.text("pml")}, {"selected", selected}, {"lane", lane}}};
  if (selected.empty()) {
    finding.status = Status::problem;
    finding.text = "a job of one rank does not start; " + setting_of(open_mpi, "pml") +
                   ". It says: " + trial.first_line();
    finding.remedy = "Unset pml and btl, or name only components that work on this host.";
  } else if (lane != "on" && admits(open_mpi.text("btl"), "sm_ll") &&
             open_mpi.flag("pml_sm_ll_enable").value_or(false)) {
    finding.status = Status::warning;
    finding.remedy =
        "Unset pml, or put sm_ll first in it. Monitoring, fault tolerance and a GPU also keep the lane off.";
  }
  return finding;
}

Finding network(const OpenMpi& open_mpi, const Reply& trial) {
  std::vector<std::string> names = split(trial.after("trial transports:"), ' ');
  std::erase_if(names, [](const std::string& name) {
    return name == "self" || name == "vader" || name.starts_with("sm");
  });
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());  // A BTL has a module for each port.
  if (names.size() > 1) std::erase(names, "tcp");                     // Every other BTL excludes it.

  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ",") + name;
  Finding finding{"network", Status::ok, "between nodes: " + list, "", {{"transports", list}}};
  if (list.empty()) {
    finding.status = Status::note;
    finding.text = "nothing reaches another node";
    finding.remedy = "For a job on several nodes, see rdma_ports, or add tcp to btl.";
  } else if (list == "tcp" && !admits(open_mpi.text("btl"), "openib")) {
    finding.status = Status::note;
    finding.remedy = "btl leaves openib out. For RDMA, pass --mca btl sm_ll,openib to mpirun.";
  }
  return finding;
}

}  // namespace

std::vector<Finding> examine_transports(const OpenMpi& open_mpi) {
  setenv("SM_LL_TRIAL", (own_prefix() / SM_LL_LIBDIR / "sm_ll-trial").c_str(), 1);
  const Reply trial = run("\"$SM_LL_TRIAL\" 2>&1 </dev/null");
  std::vector<Finding> findings{btl(open_mpi, trial), pml(open_mpi, trial)};
  if (findings.back().status != Status::problem) findings.push_back(network(open_mpi, trial));
  return findings;
}

}  // namespace sm_ll::info
