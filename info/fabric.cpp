#include "info/fabric.hpp"

#include <algorithm>

#include "btl_openib/buffers.hpp"
#include "btl_openib/locked_memory.hpp"
#include "btl_openib/port.hpp"
#include "btl_openib/reach.hpp"
#include "mca/compat/parameter_value.hpp"
#include "paths/client.hpp"
#include "paths/status.hpp"

namespace sm_ll::info {
namespace {

using openib::Port;

Finding ports(const openib::PortSurvey& survey, const std::string& paths_directory) {
  Finding finding{"rdma_ports", Status::ok, "", "", {{"usable", survey.usable.size()}}};
  if (survey.usable.empty()) {
    finding.status = Status::note;
    finding.text = "none usable, so openib steps aside (" + survey.obstacles + ")";
    finding.remedy = "One node needs none. For several nodes without RDMA, use --mca btl sm_ll,tcp.";
    return finding;
  }
  for (const Port& port : survey.usable) {
    finding.text +=
        port.name() + " (" + openib::to_text(port.address) + ") " + std::to_string(port.megabits) + " Mb/s, ";
  }
  const std::string best = openib::choose_port(survey.usable, 0, [&](const Port& one, const Port& other) {
                             return openib::share_a_fabric(one, other, paths_directory);
                           }).name();
  finding.facts["chosen"] = best;
  finding.text += "of which the first unbound rank takes " + best;
  if (!survey.obstacles.empty()) finding.text += ". Left out: " + survey.obstacles;
  return finding;
}

Finding locked_memory(const OpenMpi& open_mpi, bool has_port) {
  openib::raise_locked_memory_limit();
  const size_t limit = openib::locked_memory_limit();
  if (limit == SIZE_MAX) return {"locked_memory", Status::ok, "unlimited"};

  Finding finding{"locked_memory",
                  Status::ok,
                  "at most " + std::to_string(limit / 1024) + " KiB",
                  "",
                  {{"limit_bytes", limit}}};
  if (!has_port) {
    finding.text += "; only RDMA needs any";
    return finding;
  }
  const size_t buffers =
      openib::affordable_bytes(open_mpi.number("btl_openib_memory_per_rank").value_or(0), limit);
  finding.status = Status::warning;
  finding.text += buffers > limit ? ", so no connection to another node can be made"
                                  : ", so large messages may be copied, and large windows may fail";
  finding.remedy = "Set memlock to unlimited in /etc/security/limits.conf and in the batch system.";
  return finding;
}

Finding path_cache(const std::string& directory, bool has_infiniband) {
  Finding finding{"path_cache", Status::ok, "", "", {{"directory", directory}, {"state", "serving"}}};
  try {
    const std::vector<paths::PortStatus> served = paths::ask_status(directory);
    finding.text = "a daemon serves " + directory;
    for (const paths::PortStatus& port : served) {
      finding.text += std::string(", ") + port.name.data() + (port.active ? " active" : " down");
    }
  } catch (const std::runtime_error& error) {
    finding.facts["state"] = "absent";
    finding.text = error.what();
    finding.text +=
        has_infiniband ? "; each rank asks the subnet administrator itself" : "; only InfiniBand uses one";
    if (has_infiniband) {
      finding.status = Status::warning;
      finding.remedy = "As root: systemctl enable --now sm_ll-paths. See sm_ll-paths(1).";
    }
  }
  return finding;
}

}  // namespace

std::vector<Finding> examine_fabric(const OpenMpi& open_mpi) {
  const std::string pkey = open_mpi.text("btl_openib_pkey", "0");
  const std::optional<uint16_t> partition = openib::partition_in(pkey);
  if (!partition) {
    return {{"rdma_ports", Status::problem, "btl_openib_pkey is \"" + pkey + "\"", "Set it to 0 to 0xffff."}};
  }
  const openib::PortWishes wishes{openib::PortList(open_mpi.text("btl_openib_if_include")),
                                  openib::PortList(open_mpi.text("btl_openib_if_exclude")), *partition,
                                  mca::parse_number(open_mpi.text("btl_openib_gid_index"))};
  if (!wishes.include.empty() && !wishes.exclude.empty()) {
    return {{"rdma_ports", Status::problem, "btl_openib_if_include and btl_openib_if_exclude are both set",
             "Set only one."}};
  }
  const openib::PortSurvey survey = openib::survey_ports(wishes);
  const bool has_infiniband =
      std::ranges::any_of(survey.usable, [](const Port& port) { return port.address.infiniband; });
  const std::string directory = open_mpi.text("btl_openib_paths_dir", paths::kDefaultDirectory);
  return {ports(survey, directory), locked_memory(open_mpi, !survey.usable.empty()),
          path_cache(directory, has_infiniband)};
}

}  // namespace sm_ll::info
