// Time and mappings.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstddef>
#include <memory>
#include <string>
#include <system_error>
#include <utility>

#include "posix/checked.hpp"
#include "posix/file_descriptor.hpp"

namespace sm_ll::paths {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

struct Unmap {
  std::size_t bytes = 0;
  void operator()(std::byte* start) const { munmap(start, bytes); }
};
using Mapping = std::unique_ptr<std::byte, Unmap>;

// Null, with errno set, on failure.
inline Mapping map_shared(const FileDescriptor& file, std::size_t bytes, int protection) {
  void* start = mmap(nullptr, bytes, protection, MAP_SHARED | MAP_POPULATE, file.get(), 0);
  return {start == MAP_FAILED ? nullptr : static_cast<std::byte*>(start), Unmap{bytes}};
}

}  // namespace sm_ll::paths
