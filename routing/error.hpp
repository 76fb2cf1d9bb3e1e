#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <stdexcept>
#include <utility>

namespace sm_ll::routing {

// Bad input, or a fabric that cannot be routed. The message is for the operator.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Counts from 1. Zero means that no line of a file is to blame.
using LineNumber = std::size_t;
inline constexpr LineNumber kNoLine = 0;

template <class... Args>
[[noreturn]] void fail(LineNumber line, fmt::format_string<Args...> format, Args&&... args) {
  const std::string cause = fmt::format(format, std::forward<Args>(args)...);
  throw Error(line == kNoLine ? cause : fmt::format("line {}: {}", line, cause));
}

}  // namespace sm_ll::routing
