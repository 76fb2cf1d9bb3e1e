// An accelerator component that makes Open MPI believe in a GPU. All memory is the host's.
#include <cstring>

#include "mca/compat/open_mpi.hpp"
#include "opal/mca/accelerator/base/base.h"

namespace {

// Open MPI's own stand-in for no accelerator does all that is asked of ours.
opal_accelerator_base_module_t* init() {
  mca_base_component_list_item_t* item = nullptr;
  OPAL_LIST_FOREACH(item, &opal_accelerator_base_framework.framework_components,
                    mca_base_component_list_item_t) {
    if (std::strcmp(item->cli_component->mca_component_name, "null") == 0)
      return reinterpret_cast<const opal_accelerator_base_component_t*>(item->cli_component)
          ->accelerator_init();
  }
  return nullptr;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] opal_accelerator_base_component_t mca_accelerator_fake_component;

opal_accelerator_base_component_t mca_accelerator_fake_component{
    .base_version = {OPAL_ACCELERATOR_BASE_VERSION_1_0_0, .mca_component_name = "fake"},
    .accelerator_init = init,
    .accelerator_finalize = [](opal_accelerator_base_module_t*) {}};
