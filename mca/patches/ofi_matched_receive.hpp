// Open MPI 4.1 and 5.0: in MPI_Mrecv, mtl ofi takes data for a datatype with gaps into a buffer of its own,
// and never unpacks that. We give it a buffer of ours.
#pragma once

namespace sm_ll::mca {

// Call once the PML has been chosen.
void mend_ofi_matched_receives();

}  // namespace sm_ll::mca
