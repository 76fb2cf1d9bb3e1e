#include "info/selection.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "mca/compat/parameter_value.hpp"

namespace sm_ll::info {
namespace {

namespace fs = std::filesystem;

constexpr const char* kPath = "mca_base_component_path";
constexpr const char* kBtlFile = "mca_btl_sm_ll.so";
constexpr const char* kOpenibFile = "mca_btl_openib.so";

fs::path own_prefix() { return fs::read_symlink("/proc/self/exe").parent_path().parent_path(); }
fs::path own_components() { return own_prefix() / SM_LL_COMPONENTDIR; }
std::string source_env_sh() {
  return "Run: . \"" + (own_prefix() / SM_LL_DATADIR / "env.sh").string() + "\"";
}

// False, too, for a path that we may not look at.
bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream, item, separator);) {
    if (!item.empty()) items.push_back(item);
  }
  return items;
}

struct Search {
  fs::path folder;      // The first that holds the file, if any does.
  std::string missing;  // The folder at which Open MPI stops looking, if there is one.
};

Search search(const OpenMpi& open_mpi, const char* file) {
  for (const std::string& folder : split(open_mpi.text(kPath), ':')) {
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
    const bool is_cut_off =
        !missing.empty() && open_mpi.text(kPath).find(own_components()) != std::string::npos;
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

Finding pml(const OpenMpi& open_mpi) {
  const std::string setting = open_mpi.text("pml");
  const bool excludes = setting.empty() || setting.starts_with('^');
  const std::vector<std::string> names = split(setting.substr(setting.starts_with('^') ? 1 : 0), ',');
  const auto is_opened = [&](const std::string& name) {
    return (std::ranges::count(names, name) == 0) == excludes;
  };
  const auto found = [&](Status status, const std::string& text) {
    const std::string remedy = source_env_sh() + ", and do not set pml afterwards.";
    return Finding{"pml",
                   status,
                   "pml is \"" + setting + "\": " + text,
                   status == Status::ok ? "" : remedy,
                   {{"setting", setting}}};
  };

  // Of a list, Open MPI starts only the first.
  if (excludes ? !is_opened("ob1") : !setting.starts_with("ob1")) {
    return found(Status::problem, "ob1 would not run, and no other PML uses a BTL");
  }
  std::string rivals;
  for (const std::string name : {"cm", "ucx", "yalla"}) {
    if (!excludes || !is_opened(name) || !open_mpi.has_component("pml", name)) continue;
    rivals += (rivals.empty() ? "" : " or ") + name;
  }
  if (!rivals.empty())
    return found(Status::warning, rivals + " would bypass sm_ll on a host with its hardware");
  if (!is_opened("sm_ll")) return found(Status::warning, "ob1 runs, but without the node-local lane");
  return found(Status::ok, "ob1 runs, and no other PML can bypass sm_ll");
}

Finding parameters(const OpenMpi& open_mpi) {
  Finding finding{"parameters"};
  for (const auto& [name, parameter] : open_mpi.parameters()) {
    const bool is_ours = name.find("_sm_ll_") != std::string::npos || name.starts_with("btl_openib_");
    if (!is_ours || parameter.source == "default") continue;
    finding.facts[name] = parameter.value;
    finding.text +=
        (finding.text.empty() ? "" : ", ") + name + "=" + parameter.value + " from " + parameter.source;
    const std::optional<mca::Allowed> allowed = mca::Allowed::in_help(parameter.help);
    if (!allowed || allowed->parse(parameter.value)) continue;
    finding.status = Status::problem;
    finding.remedy.append(finding.remedy.empty() ? "" : " ")
        .append("Set ")
        .append(name)
        .append(" to ")
        .append(allowed->description())
        .append(".");
  }
  if (finding.text.empty()) finding.text = "all at their defaults";
  return finding;
}

}  // namespace

std::vector<Finding> examine_selection(const OpenMpi& open_mpi) {
  if (!open_mpi.has_answered()) return {};
  std::vector<Finding> findings{components(open_mpi), openib(open_mpi), pml(open_mpi)};
  if (open_mpi.has_component("btl", "sm_ll")) findings.push_back(parameters(open_mpi));
  return findings;
}

}  // namespace sm_ll::info
