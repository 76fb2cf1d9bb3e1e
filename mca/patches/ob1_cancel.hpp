// Open MPI 4.1 and 5.0: ob1 marks a receive as matched only after it has let go of its matching lock. An
// MPI_Cancel from another thread in between succeeds, and the receive then completes a second time. We keep
// cancels out while any BTL gives ob1 a message to match.
#pragma once

namespace sm_ll::mca {

// Call before ob1's first add_procs has registered its callbacks.
void mend_ob1_cancel();

}  // namespace sm_ll::mca
