#pragma once

#include <string>

namespace sm_ll::paths {

// Runs the daemon until SIGTERM, SIGINT or SIGHUP. Throws if it cannot start, which includes having no
// port to serve unless it may wait for one.
void serve(const std::string& directory, bool wait_for_ports);

}  // namespace sm_ll::paths
