#include "btl_openib/buffers.hpp"

#include <algorithm>

#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {
namespace {

paths::Mapping map_private(size_t bytes) {
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(start == MAP_FAILED ? -1 : 0, "mmap");
  madvise(start, bytes, MADV_DONTFORK);  // Saves every fork a copy of the pinned pages.
  return {static_cast<std::byte*>(start), paths::Unmap{bytes}};
}

}  // namespace

size_t buffer_units(size_t wanted_bytes, size_t locked_limit) {
  return std::max<size_t>(std::min(wanted_bytes, locked_limit / 2) / kBufferUnit, 1);
}

Buffers::Buffers(size_t units)
    : units_(units), mapping_(map_private(units * kBufferUnit)), first_small_(receive_buffer(5 * units)) {
  for (size_t index = 0; index < 4 * units; ++index) free_[0].push_back(first_small_ + index * kSmallMessage);
  for (size_t index = 0; index < units; ++index) free_[1].push_back(receive_buffer(4 * units + index));
}

}  // namespace sm_ll::openib
