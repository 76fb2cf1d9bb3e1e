// Open MPI 4.1 and 5.0: osc/rdma gives every window, even one within a node, to a BTL whose name is on a list
// of its own.
#pragma once

#include <string_view>

namespace sm_ll::mca {

// Takes the name off that list, unless the user wrote it, so that a window gets the fastest BTL that reaches
// all its ranks. Call from add_procs: osc/rdma is opened after the BTLs have started.
void choose_window_btl_by_reach(std::string_view name);

}  // namespace sm_ll::mca
