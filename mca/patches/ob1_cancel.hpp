// Open MPI 4.1 and 5.0: ob1 marks a receive as matched only after it has let go of its matching lock. An
// MPI_Cancel from another thread in between succeeds, and the receive then completes a second time.
#pragma once

#include <mutex>

namespace sm_ll::mca {

// Keeps cancels out. Hold it while a message is given to ob1. It locks only with threads.
[[nodiscard]] std::unique_lock<std::recursive_mutex> hold_off_cancels();

// Call once the PML has been chosen.
void mend_ob1_cancel();

}  // namespace sm_ll::mca
