// Open MPI 4.1 and 5.0: over tcp, ob1 has the sender put its whole message, even into a smaller buffer. We
// send such a put to spare memory, and copy what fits.
#pragma once

namespace sm_ll::mca {

// Call once the BTLs have started.
void guard_truncated_puts();

}  // namespace sm_ll::mca
