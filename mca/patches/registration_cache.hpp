// Open MPI's cache of pinned pages, which is right only while it hears of all memory that the process frees.
#pragma once

#include <cstdint>

#include "mca/compat/open_mpi.hpp"
#include "opal/mca/rcache/base/base.h"

namespace sm_ll::mca {

// UCX's libucm, once loaded, replaces sbrk by a system call of its own. Open MPI, which watches brk, then
// misses that the heap has shrunk, and the device goes on using the old pages. This leads sbrk back to brk.
// Call it after creating a cache. It returns the flags to register with, which bypass the cache if it failed.
uint32_t watch_heap();

}  // namespace sm_ll::mca
