// Tells valgrind of bytes that another process wrote, which it cannot see. Without valgrind it does nothing.
#pragma once

#include <span>

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#endif

namespace sm_ll {

inline void mark_as_defined([[maybe_unused]] std::span<const std::byte> bytes) {
#ifdef VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE
  VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(bytes.data(), bytes.size());
#endif
}

}  // namespace sm_ll
