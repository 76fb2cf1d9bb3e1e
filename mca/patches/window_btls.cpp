#include "mca/patches/window_btls.hpp"

#include <string>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

void choose_window_btl_by_reach(std::string_view name) {
  char** text = nullptr;
  mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
  const int variable = mca_base_var_find("ompi", "osc", "rdma", "btls");
  if (variable < 0 || mca_base_var_get_value(variable, &text, &source, nullptr) != OPAL_SUCCESS ||
      source != MCA_BASE_VAR_SOURCE_DEFAULT || *text == nullptr) {
    return;
  }
  // The variable is read-only to MPI_T, so edit its text, which is a heap copy of the default.
  std::string names = std::string(",") + *text + ",";
  const size_t place = names.find("," + std::string(name) + ",");
  if (place == std::string::npos) return;
  names.erase(place, name.size() + 1);
  (*text)[names.size() > 2 ? names.copy(*text, names.size() - 2, 1) : 0] = '\0';
}

}  // namespace sm_ll::mca
