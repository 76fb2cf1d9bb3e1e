// What a component does in an Open MPI that it was not built for.
// To say so, or to keep quiet, we must get loaded: a symbol that only one version has is declared weak.
#pragma once

struct mca_base_component_2_1_0_t;

namespace sm_ll::mca {

// Call first in a register function, and return OPAL_ERR_NOT_AVAILABLE if it is true. A job that named the
// component ends here. Any other job that would have used our BTL reads one line.
bool steps_aside(const mca_base_component_2_1_0_t& component);

}  // namespace sm_ll::mca
