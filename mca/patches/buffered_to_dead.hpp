// Open MPI 5.0 under fault tolerance: a buffered send that waits for room keeps its part of the attached
// buffer when its receiver dies, and MPI_Finalize then waits for ever. We give that part back.
#pragma once

namespace sm_ll::mca {

// Call once a PML has been selected, and before mend_buffered_restarts.
void mend_buffered_sends_to_dead();

}  // namespace sm_ll::mca
