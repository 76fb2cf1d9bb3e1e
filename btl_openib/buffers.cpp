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

size_t affordable_bytes(size_t wanted_bytes, size_t locked_limit) {
  return std::max(std::min(wanted_bytes, locked_limit / 2), kLeastBufferBytes);
}

Buffers::Buffers(size_t bytes) : mapping_(map_private(bytes)) {
  const size_t small = bytes / 16 / kSmallMessage;
  const size_t large = (bytes - small * kSmallMessage) / kLargestMessage;
  receive_count_ = large - std::max<size_t>(large / 5, 1);
  first_small_ = receive_buffer(large);
  for (size_t index = 0; index < small; ++index) free_[0].push_back(first_small_ + index * kSmallMessage);
  for (size_t index = receive_count_; index < large; ++index) free_[1].push_back(receive_buffer(index));
}

}  // namespace sm_ll::openib
