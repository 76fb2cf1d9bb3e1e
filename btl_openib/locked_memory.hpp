// The limit on memory that a device may pin (ulimit -l).
#pragma once

#include <cstddef>
#include <string>

namespace sm_ll::openib {

// Raises the soft limit to the hard one.
void raise_locked_memory_limit();

// SIZE_MAX if there is none.
size_t locked_memory_limit();

// A sentence with the limit, the need and the remedy; empty if there is no limit to blame.
std::string locked_memory_advice(size_t needed_bytes);

}  // namespace sm_ll::openib
