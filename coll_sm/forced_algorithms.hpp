// An algorithm that the user forced in coll/tuned wins over ours.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::coll {

// Call once all coll components are registered. It spares each new communicator a search by name.
void find_tuned_settings();

// Takes those calls out of our module's table.
void leave_forced_calls_to_tuned(mca_coll_base_module_t& table);

}  // namespace sm_ll::coll
