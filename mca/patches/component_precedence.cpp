#include "mca/patches/component_precedence.hpp"

#include <cstdlib>
#include <cstring>
#include <new>
#include <utility>

#include "mca/compat/open_mpi.hpp"
#include "opal/mca/base/mca_base_component_repository.h"

namespace sm_ll::mca {

void prefer_component(mca_base_framework_t& framework, const std::string& name, const std::string& folder) {
  opal_list_t* files = nullptr;
  if (mca_base_component_repository_get_components(&framework, &files) != OPAL_SUCCESS) return;
  mca_base_component_repository_item_t* file = nullptr;
  OPAL_LIST_FOREACH(file, files, mca_base_component_repository_item_t) {
    if (file->ri_name != name) continue;
    char* path = strdup((folder + "/" + file->ri_base).c_str());  // Open MPI adds ".so", and frees it.
    if (path == nullptr) throw std::bad_alloc();
    std::free(std::exchange(file->ri_path, path));
  }
}

}  // namespace sm_ll::mca
