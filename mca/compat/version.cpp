#include "mca/compat/version.hpp"

#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <utility>

#include "mca/compat/fingerprint.hpp"
#include "mca/compat/open_mpi.hpp"
#include "mca/compat/selection.hpp"

// Nothing here may read a structure of Open MPI's: its layout is what we cannot trust.
namespace sm_ll::mca {
namespace {

bool is_named(const mca_base_component_t& component) {
  int variable = 0;
  char** list = nullptr;
  if (mca_base_var_find_by_name(component.mca_type_name, &variable) != OPAL_SUCCESS ||
      mca_base_var_get_value(variable, &list, nullptr, nullptr) != OPAL_SUCCESS || *list == nullptr) {
    return false;
  }
  return Selection{*list}.names(component.mca_component_name);
}

bool is_first_rank() {
  for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "SLURM_PROCID"}) {
    if (const char* rank = std::getenv(variable)) return std::string_view(rank) == "0";
  }
  return true;
}

void explain(const std::string& mismatch, const char* outcome) {
  std::fprintf(stderr, "sm_ll: %s. %sBuild it again for the mpicc of this Open MPI.\n", mismatch.c_str(),
               outcome);
}

}  // namespace

bool steps_aside(const mca_base_component_t& component) {
  static const std::optional<std::string> mismatch = fingerprint_mismatch();
  if (!mismatch) return false;
  if (is_named(component)) {
    explain(*mismatch, "");  // On every rank, since the first to exit ends the others.
    std::_Exit(EXIT_FAILURE);
  }
  static bool has_spoken = false;
  if (component.mca_type_name == std::string_view("btl") && is_first_rank() &&
      !std::exchange(has_spoken, true)) {
    explain(*mismatch, "The job runs without sm_ll. ");
  }
  return true;
}

}  // namespace sm_ll::mca
