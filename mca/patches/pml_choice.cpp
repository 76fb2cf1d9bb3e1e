#include "mca/patches/pml_choice.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <sstream>
#include <utility>
#include <vector>

#include "mca/compat/launcher.hpp"
#include "mca/compat/messages.hpp"
#include "opal/mca/installdirs/installdirs.h"

namespace sm_ll::mca {
namespace {

constexpr const char* kVariable = "OMPI_MCA_pml";

bool has_set_environment = false;
char* users_setting = nullptr;  // The environment's own text, which setenv leaves in place.

// To add a variable, setenv would free the list of all, which a thread of PMIx's reads at this very time.
// It changes and removes one in place.
void add_empty_variable() {
  static auto& entry = *new std::string(std::string(kVariable) + "=");
  static auto& lists = *new std::list<std::vector<char*>>;  // Exit handlers read the environment too.
  std::vector<char*>& list = lists.emplace_back();
  for (char** other = environ; other != nullptr && *other != nullptr; ++other) list.push_back(*other);
  list.insert(list.end(), {entry.data(), nullptr});
  std::atomic_ref(environ).store(list.data(), std::memory_order_release);  // Pairs with getenv's loads.
}

Selection selection_of(mca_base_framework_t& framework) {
  // Registering the framework itself would load its components by the old value.
  const int variable =
      mca_base_framework_is_registered(&framework)
          ? mca_base_var_find(framework.framework_project, framework.framework_name, nullptr, nullptr)
          : mca_base_var_register(framework.framework_project, framework.framework_name, nullptr, nullptr,
                                  "The components to choose from", MCA_BASE_VAR_TYPE_STRING, nullptr, 0,
                                  MCA_BASE_VAR_FLAG_SETTABLE, OPAL_INFO_LVL_2, MCA_BASE_VAR_SCOPE_ALL_EQ,
                                  &framework.framework_selection);
  mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
  mca_base_var_get_value(variable, nullptr, &source, nullptr);
  Selection selection{framework.framework_selection != nullptr ? framework.framework_selection : "",
                      source == MCA_BASE_VAR_SOURCE_FILE};
  // The framework's own registration would take this text for the default, and leak it.
  if (!mca_base_framework_is_registered(&framework))
    std::free(std::exchange(framework.framework_selection, nullptr));
  return selection;
}

// The last value of `pml` in the site's and then the user's parameter file.
std::string pml_in_files() {
  std::string value;
  const char* home = std::getenv("HOME");
  for (const std::string& path : {std::string(opal_install_dirs.sysconfdir) + "/openmpi-mca-params.conf",
                                  std::string(home != nullptr ? home : "") + "/.openmpi/mca-params.conf"}) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      std::erase_if(line, [](char letter) { return letter == ' ' || letter == '\t'; });
      if (line.starts_with("pml=")) value = line.substr(line.find('=') + 1);
    }
  }
  return value;
}

Selection pml_selection() {
  Selection pml = selection_of(ompi_pml_base_framework);
  if (kLauncherExportsFiles && pml.text == pml_in_files()) pml.is_from_file = true;
  return pml;
}

}  // namespace

void choose_pml() {
  mca_base_framework_t& framework = ompi_pml_base_framework;
  const Selection pml = pml_selection();
  const std::string setting = pml_setting_for(selection_of(opal_btl_base_framework), pml);
  if (setting == pml.text) return;
  if (mca_base_framework_is_registered(&framework)) {  // By MPI_T_init_thread.
    std::free(std::exchange(framework.framework_selection, strdup(setting.c_str())));
    return;
  }
  // Registering reads the variable anew, and only the environment beats a file.
  users_setting = std::getenv(kVariable);
  if (users_setting == nullptr) add_empty_variable();
  has_set_environment = setenv(kVariable, setting.c_str(), 1) == 0;
}

void forget_pml_choice() {
  if (!std::exchange(has_set_environment, false)) return;
  users_setting != nullptr ? setenv(kVariable, users_setting, 1) : unsetenv(kVariable);
}

bool user_names_our_pml() {
  const Selection pml = pml_selection();
  return pml.names("sm_ll") && !pml.is_from_file;
}

void offer_pmls_behind_ours() {
  const Selection pml = selection_of(ompi_pml_base_framework);
  if (pml.text == "sm_ll")
    fail_together("pml is \"sm_ll\", which serves one node. Name the network's PML too, as in sm_ll,ucx.");
  if (!pml.text.starts_with("sm_ll,")) return;
  std::istringstream names(pml.text);
  for (std::string name; std::getline(names, name, ',');)
    opal_pointer_array_add(&mca_pml_base_pml, strdup(name.c_str()));
}

bool is_monitoring_offered() {
  for (int index = 0; index < opal_pointer_array_get_size(&mca_pml_base_pml); ++index) {
    const auto* name = static_cast<const char*>(opal_pointer_array_get_item(&mca_pml_base_pml, index));
    if (name != nullptr && name == std::string_view("monitoring")) return true;
  }
  return false;
}

}  // namespace sm_ll::mca
