#include "mca/compat/version.hpp"

#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

std::string built_for_version() {
  return std::to_string(OMPI_MAJOR_VERSION) + "." + std::to_string(OMPI_MINOR_VERSION) + "." +
         std::to_string(OMPI_RELEASE_VERSION);
}

std::string running_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> banner{};  // "Open MPI v4.1.4, package: ..."
  int length = 0;
  MPI_Get_library_version(banner.data(), &length);
  std::string_view text(banner.data());
  text.remove_prefix(std::min(text.find_first_of("0123456789"), text.size()));
  return std::string(text.substr(0, text.find_first_not_of("0123456789.")));
}

std::optional<std::string> version_mismatch() {
  const std::string running = running_version();
  if (running == built_for_version()) return std::nullopt;
  return "this build is for Open MPI " + built_for_version() + " and cannot load into Open MPI " + running +
         ". Build it again with -DMPI_C_COMPILER set to the mpicc of that Open MPI.";
}

void require_matching_version() {
  // Every rank speaks, and names no host: the structures that hold both differ in that version.
  if (const auto reason = version_mismatch()) {
    std::fprintf(stderr, "sm_ll: %s\n", reason->c_str());
    std::_Exit(EXIT_FAILURE);
  }
}

}  // namespace sm_ll::mca
