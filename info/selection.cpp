#include "info/selection.hpp"

#include <cstdlib>
#include <filesystem>

#include "info/command.hpp"
#include "info/parameters.hpp"
#include "info/prefix.hpp"

namespace sm_ll::info {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPath = "mca_base_component_path";
constexpr const char* kBtlFile = "mca_btl_sm_ll.so";
constexpr const char* kOpenibFile = "mca_btl_openib.so";

fs::path own_components() { return own_prefix() / SM_LL_COMPONENTDIR; }

// False, too, for a path that we may not look at.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

struct Search {
  fs::path folder;      // The first that holds the file, if any does.
  std::string missing;  // The folder at which Open MPI stops looking, if there is one.
};

Search search(const OpenMpi& open_mpi, const char* file) {
  const char* home = std::getenv("HOME");
  for (std::string folder : split(open_mpi.text(kPath), ':')) {
    if (folder == "USER_DEFAULT" && home != nullptr) folder = std::string(home) + "/.openmpi/components";
    if (folder.ends_with("_DEFAULT")) continue;
    if (!is_there(folder)) return {{}, folder};
    if (is_there(fs::path(folder) / file)) return {folder, {}};
  }
  return {};
}

Finding components(const OpenMpi& open_mpi) {
  const auto [folder, missing] = search(open_mpi, kBtlFile);
  const auto found = [&where = folder](Status status, const std::string& text, const std::string& remedy) {
    return Finding{"components", status, text, remedy, {{"folder", where.string()}}};
  };
  if (!open_mpi.has_component("btl", "sm_ll")) {
    if (!folder.empty()) {
      return found(Status::problem, "Open MPI cannot load " + (folder / kBtlFile).string(),
                   "Run ompi_info for the loader's message, then install sm_ll again.");
    }
    if (!is_there(own_components() / kBtlFile)) {
      return found(Status::problem, "this build has no BTL sm_ll", "Build again with node in SM_LL_PARTS.");
    }
    const bool is_cut_off = !missing.empty() && open_mpi.text(kPath).contains(own_components().string());
    const std::string stop = is_cut_off ? ", which ends at the missing folder " + missing : "";
    return found(Status::problem, "sm_ll is not on Open MPI's component path" + stop, source_env_sh());
  }
  std::error_code ignored;
  if (!fs::equivalent(folder, own_components(), ignored)) {
    return found(Status::warning, "another install of sm_ll would load, from " + folder.string(),
                 source_env_sh());
  }
  return found(Status::ok, "sm_ll loads from " + folder.string(), "");
}

Finding openib(const OpenMpi& open_mpi) {
  if (open_mpi.parameters().contains("btl_openib_paths_dir")) {  // Only ours has it.
    const std::string folder = search(open_mpi, kOpenibFile).folder;
    return {"openib", Status::ok, "sm_ll's openib loads from " + folder, "", {{"provider", "sm_ll"}}};
  }
  const bool is_stock = open_mpi.has_component("btl", "openib");
  const std::string what = is_stock ? "Open MPI's own openib would load" : "no openib would load";
  Finding finding{"openib",
                  Status::warning,
                  what + ", not sm_ll's",
                  source_env_sh(),
                  {{"provider", is_stock ? "open_mpi" : "none"}}};
  if (!is_there(own_components() / kOpenibFile)) {
    finding.text = "this build has no openib, so " + what;
    finding.remedy =
        "On one node, use --mca btl sm_ll. For RDMA, install libibverbs-dev and librdmacm-dev, and build "
        "again.";
  }
  return finding;
}

}  // namespace

std::vector<Finding> examine_selection(const OpenMpi& open_mpi) {
  if (!open_mpi.has_answered()) return {};
  std::vector<Finding> findings{components(open_mpi), openib(open_mpi)};
  if (open_mpi.has_component("btl", "sm_ll")) findings.push_back(examine_parameters(open_mpi));
  return findings;
}

}  // namespace sm_ll::info
