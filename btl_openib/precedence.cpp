// Puts our openib in the place of Open MPI 4.1's. It poses as an allocator component only because MPI_Init,
// MPI_T and ompi_info all register that framework before the BTLs. It never takes part in it.
#include <dlfcn.h>

#include <filesystem>

#include "mca/compat/identity.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/version.hpp"
#include "mca/patches/component_precedence.hpp"
#include "opal/mca/allocator/allocator.h"

extern "C" [[gnu::visibility("default")]] mca_allocator_base_component_t mca_allocator_sm_ll_component;

namespace sm_ll::openib {
namespace {

int take_precedence() {
  return mca::guarded([] {
    Dl_info self{};
    if (!mca::steps_aside(mca_allocator_sm_ll_component.allocator_version) &&
        dladdr(&mca_allocator_sm_ll_component, &self) != 0) {
      mca::prefer_component(opal_btl_base_framework, "openib",
                            std::filesystem::path(self.dli_fname).parent_path());
    }
    return OPAL_ERR_NOT_AVAILABLE;
  });
}

}  // namespace
}  // namespace sm_ll::openib

mca_allocator_base_component_t mca_allocator_sm_ll_component = [] {
  mca_allocator_base_component_t component{};
  component.allocator_version = {MCA_ALLOCATOR_BASE_VERSION_2_0_0, SM_LL_NAME_AND_VERSION};
  component.allocator_version.mca_register_component_params = sm_ll::openib::take_precedence;
  return component;
}();
