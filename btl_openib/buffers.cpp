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
  return std::max(std::min(wanted_bytes, locked_limit / 2), kMinBufferBytes);
}

Buffers::Buffers(size_t bytes) : mapping_(map_private(bytes)) {
  constexpr size_t kMinLarge = 3;      // A receive's callback may wait for the next message.
  constexpr size_t kMaxSmall = 16000;  // Some devices have no longer queues.
  const size_t small =
      std::min(std::min(bytes / 16 * 5, bytes - kMinLarge * kMaxMessage) / kMaxSmallMessage, kMaxSmall);
  const size_t large = (bytes - small * kMaxSmallMessage) / kMaxMessage;
  large_receives_ = {mapping_.get(), kMaxMessage, large - std::max<size_t>(large / 4, 1)};
  small_receives_ = {large_receives_.at(large), kMaxSmallMessage, small - small / 5};
  for (size_t index = small_receives_.count; index < small; ++index) {
    free_[0].push_back(small_receives_.at(index));
  }
  for (size_t index = large_receives_.count; index < large; ++index) {
    free_[1].push_back(large_receives_.at(index));
  }
}

}  // namespace sm_ll::openib
