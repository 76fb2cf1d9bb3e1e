// Open MPI's cache of pinned pages, which is right only while it hears of all memory that the process frees.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "mca/compat/open_mpi.hpp"
#include "opal/mca/rcache/base/base.h"

namespace sm_ll::mca {

// Open MPI hears of it by overwriting the start of munmap, brk and their kin. So does UCX's libucm:
//  - Loaded earlier, it keeps sbrk, which then no longer calls brk. We lead sbrk back there.
//  - Loaded later, as by osc/ucx, it takes them all. We have it pass its events on.
// If neither helps, registrations bypass the cache. Not thread-safe.
class MemoryWatch {
 public:
  explicit MemoryWatch(mca_rcache_base_module_t& cache);
  MemoryWatch(const MemoryWatch&) = delete;
  MemoryWatch& operator=(const MemoryWatch&) = delete;
  ~MemoryWatch();

  // Call before each registration. True if the cache may have missed something, and must be emptied.
  bool has_lapsed();

  uint32_t registration_flags() const { return flags_; }

 private:
  using Code = std::array<std::byte, 24>;

  mca_rcache_base_module_t& cache_;
  const Code* munmap_;
  Code known_code_;
  bool hears_ucx_ = false;
  uint32_t flags_ = 0;
};

}  // namespace sm_ll::mca
