// Open MPI 4.1 and 5.0: ob1 and cm point a buffered send's convertor at the attached buffer, and leave it
// there. A persistent one then sends old bytes when it is started again. We give each start a new request.
#pragma once

namespace sm_ll::mca {

// Call once a PML has been selected.
void mend_buffered_restarts();

}  // namespace sm_ll::mca
