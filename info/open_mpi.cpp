#include "info/open_mpi.hpp"

#include <CLI/StringTools.hpp>
#include <array>
#include <cstdlib>
#include <sstream>

#include "info/command.hpp"
#include "mca/compat/parameter_value.hpp"

namespace sm_ll::info {
namespace {

constexpr const char* kRepairComponentPath =
    "Remove missing folders from OMPI_MCA_mca_base_component_path, or start it with SYSTEM_DEFAULT.";

// From "mpirun (Open MPI) 4.1.4rc1". Empty for another MPI.
std::string version_in(const std::string& banner) {
  constexpr std::string_view kName = "(Open MPI) ";
  const size_t name = banner.find(kName);
  if (name == std::string::npos) return "";
  const std::string rest = banner.substr(name + kName.size());
  return rest.substr(0, rest.find_first_not_of("0123456789."));
}

}  // namespace

OpenMpi::OpenMpi() : finding_(ask()) {}

Finding OpenMpi::ask() {
  const std::string built_for = SM_LL_OPENMPI_VERSION;
  const std::string mpirun = run("command -v mpirun").first_line();
  const std::string banner = run("mpirun --version 2>&1 </dev/null").first_line();
  const std::string version = version_in(banner);
  const auto found = [&](Status status, const std::string& text, const std::string& remedy) {
    return Finding{"open_mpi",
                   status,
                   text,
                   remedy,
                   {{"mpirun", mpirun}, {"version", version}, {"built_for", built_for}}};
  };
  const std::string use_ours = "Put Open MPI " + built_for + " first on PATH and LD_LIBRARY_PATH";

  if (mpirun.empty()) return found(Status::problem, "there is no mpirun on PATH", use_ours + ".");
  if (version.empty()) {
    // Without its own components, mpirun does not know even --version.
    const char* path = std::getenv("OMPI_MCA_mca_base_component_path");
    const std::string check_path = path == nullptr ? "" : std::string(" ") + kRepairComponentPath;
    return found(Status::problem, mpirun + " is not a working Open MPI; it says: " + banner,
                 use_ours + "." + check_path);
  }
  if (version != built_for) {
    return found(
        Status::problem, mpirun + " is Open MPI " + version + ", but this build is for " + built_for,
        use_ours + ", or build sm_ll again with -DMPI_C_COMPILER set to the mpicc of " + version + ".");
  }
  // Our components compare the fingerprint as they load. Only a job's first rank tells of a difference.
  const Reply reply = run("OMPI_COMM_WORLD_RANK=0 ompi_info --all --internal --parsable 2>&1 </dev/null");
  if (const std::string mismatch = reply.after("sm_ll: this build "); !mismatch.empty()) {
    return found(Status::problem, mpirun + ": this build " + mismatch.substr(0, mismatch.find(". ")),
                 "Put the Open MPI of this build first on PATH and LD_LIBRARY_PATH, or build sm_ll again for "
                 "this one.");
  }
  if (!reply.has_succeeded) {
    return found(Status::problem, "ompi_info fails: " + reply.first_line(),
                 "Run ompi_info for the whole message. " + use_ours + ".");
  }
  for (const std::string& line : reply.lines) read(line);
  return found(Status::ok, mpirun + " is Open MPI " + version + ", as this build needs", "");
}

// "mca:FRAMEWORK:COMPONENT:version:..." or "mca:FRAMEWORK:COMPONENT:param:NAME:FIELD:TEXT".
void OpenMpi::read(const std::string& line) {
  std::istringstream stream(line);
  std::array<std::string, 6> words;
  for (std::string& word : words) std::getline(stream, word, ':');
  const auto& [start, framework, component, kind, name, field] = words;
  if (start != "mca") return;
  if (kind == "version") components_.insert(framework + ":" + component);
  if (kind != "param") return;

  std::string text;
  std::getline(stream, text);
  if (text.contains(':')) CLI::detail::remove_quotes(text);  // Quoted only then.
  if (field == "value") parameters_[name].value = text;
  if (field == "source") parameters_[name].source = text;
  if (field == "help") parameters_[name].help = text;
}

std::string OpenMpi::text(const std::string& parameter, const std::string& fallback) const {
  const auto found = parameters_.find(parameter);
  return found != parameters_.end() ? found->second.value : fallback;
}

std::optional<uint64_t> OpenMpi::number(const std::string& parameter) const {
  return mca::parse_number(text(parameter));
}

std::optional<bool> OpenMpi::flag(const std::string& parameter) const {
  return mca::parse_flag(text(parameter));
}

}  // namespace sm_ll::info
