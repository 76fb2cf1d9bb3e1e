// What we say to the user, and how a job ends when it cannot go on.
#pragma once

#include <exception>
#include <string>
#include <string_view>

namespace sm_ll::mca {

std::string host_name();

// Prints "sm_ll on HOST: text" to standard error.
void say(std::string_view text);

// Prints the text and aborts the job.
[[noreturn]] void fail(std::string_view text);

// For a fault that every rank finds at once, such as a bad parameter: the user reads it once.
[[noreturn]] void fail_together(std::string_view text);

// Runs the body of an entry point that C code calls, so that no exception crosses into it.
template <class Body>
[[gnu::always_inline]] inline decltype(auto) guarded(Body&& body) noexcept {
  try {
    return body();
  } catch (const std::exception& error) {
    fail(error.what());
  }
}

}  // namespace sm_ll::mca
