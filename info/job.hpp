// sm_ll-info --pid: what the ranks of a running job on this node wait for.
#pragma once

#include <sys/types.h>

namespace sm_ll::info {

// `process` is a rank, or started ranks. Prints their answers, and returns whether a deadlock is proved.
// Throws if there is no such job, or it may not be asked.
bool print_job(pid_t process);

}  // namespace sm_ll::info
