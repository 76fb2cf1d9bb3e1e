#pragma once

#include <cstdio>
#include <string>

namespace sm_ll::paths {

// One line of the daemon's log.
inline void log_line(const std::string& text) { std::fprintf(stderr, "sm_ll-paths: %s\n", text.c_str()); }

}  // namespace sm_ll::paths
