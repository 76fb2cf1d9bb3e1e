// The layer under the PML cm.
#pragma once

#include <string_view>
#include <utility>

#include "mca/compat/instance.hpp"

extern "C" {
#include "ompi/mca/mtl/base/base.h"
}

namespace sm_ll::mca {

// Puts `ours` in the place of a function of mtl ofi, if that runs. Its table outlives a session.
template <class Function>
void replace_in_ofi(Function mca_mtl_base_module_t::* member, Function ours, Function& stock) {
  if (selected_pml() != "cm" ||
      ompi_mtl_base_selected_component->mtl_version.mca_component_name != std::string_view("ofi"))
    return;
  if (ompi_mtl->*member != ours) stock = std::exchange(ompi_mtl->*member, ours);
}

}  // namespace sm_ll::mca
