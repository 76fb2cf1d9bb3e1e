// Counts the cache lines of shared memory that the shipped code reads and writes. That code is compiled for
// ThreadSanitizer, and shared_lines.cpp takes the calls that the compiler adds, in place of its library.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace sm_ll::test {

struct SharedLines {
  size_t read = 0;  // And not written.
  size_t written = 0;
};

// The different lines within `memory` that `work` touches. Copies by the C library are not seen.
SharedLines count_lines(std::span<const std::byte> memory, const std::function<void()>& work);

}  // namespace sm_ll::test
