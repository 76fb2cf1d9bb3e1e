// The BTL component sm_ll: it also starts and ends the node's runtime.
#include <cstdlib>

#include "btl_sm/module.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/version.hpp"
#include "mca/patches/pml_choice.hpp"
#include "mca/runtime/runtime.hpp"

extern "C" [[gnu::visibility("default")]] mca_btl_base_component_t mca_btl_sm_ll_component;

namespace sm_ll::btl {
namespace {

int declare() {
  return mca::guarded([] {
    if (mca::steps_aside(mca_btl_sm_ll_component.btl_version)) return OPAL_ERR_NOT_AVAILABLE;
    mca::declare_settings();
    return OPAL_SUCCESS;
  });
}

// Open MPI opens the BTLs under every PML, but 5.0 starts them only for ob1.
int open() {
  mca::guarded([] {
    mca::Runtime::start(true);
    mca::choose_pml();
  });
  return OPAL_SUCCESS;
}

int close() {
  mca::guarded(mca::Runtime::end);
  return OPAL_SUCCESS;
}

mca_btl_base_module_t** init(int* count, bool, bool) {
  return mca::guarded([&] {
    auto** modules = static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(void*)));  // Open MPI frees it.
    if (modules == nullptr) throw std::bad_alloc();
    modules[0] = &start_module(mca_btl_sm_ll_component);
    *count = 1;
    return modules;
  });
}

}  // namespace
}  // namespace sm_ll::btl

mca_btl_base_component_t mca_btl_sm_ll_component = [] {
  mca_btl_base_component_t component{};
  component.btl_version = {MCA_BTL_DEFAULT_VERSION("sm_ll")};
  component.btl_version.mca_register_component_params = sm_ll::btl::declare;
  component.btl_version.mca_open_component = sm_ll::btl::open;
  component.btl_version.mca_close_component = sm_ll::btl::close;
  component.btl_init = sm_ll::btl::init;
  component.btl_progress = sm_ll::btl::progress;
  return component;
}();
