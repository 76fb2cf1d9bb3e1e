// Open MPI 4.1: asked to cancel a send, mtl ofi reads fields that the send never set, and may crash. It
// cannot cancel sends in any case.
#pragma once

namespace sm_ll::mca {

// Call once the PML has been chosen.
void mend_ofi_cancel();

}  // namespace sm_ll::mca
