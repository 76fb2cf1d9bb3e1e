#pragma once

#include <string>

namespace sm_ll::paths {

// Runs the daemon until SIGTERM, SIGINT or SIGHUP. Throws if it cannot start or loses a device.
void serve(const std::string& directory);

}  // namespace sm_ll::paths
