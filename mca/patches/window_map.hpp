// osc/rdma spreads a window's map from ranks to nodes over the nodes. Up to Open MPI 4.1.4 it stores rank r's
// entry on node r / ceil(size / nodes), but reads it from node r * nodes / size. On three or more nodes that
// do not divide the size, an access can thus reach the wrong rank. We put the entries where they are read.
#pragma once

namespace sm_ll::mca {

// Call from add_procs: osc/rdma is opened after the BTLs have started.
void mend_window_maps();

// A BTL tells this each registration for any access. A window's first one on a node starts with the map.
void note_window_memory(void* start);

}  // namespace sm_ll::mca
