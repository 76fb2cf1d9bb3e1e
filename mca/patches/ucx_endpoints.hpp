// Open MPI 4.1 and 5.0: pml/ucx makes the endpoint to a peer in the first send, without a lock. Threads that
// race there make one each, and a thread's second message may overtake its first. We make it under a lock.
#pragma once

namespace sm_ll::mca {

// Call once a PML has been selected.
void mend_ucx_endpoints();

}  // namespace sm_ll::mca
