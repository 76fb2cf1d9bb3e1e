// btl_sm_ll_report 2: one summary for the job, printed in MPI_Finalize.
#pragma once

namespace sm_ll::mca {

// Call at the end of the join.
void prepare_summary();

}  // namespace sm_ll::mca
