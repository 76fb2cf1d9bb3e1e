// What the daemon tells `sm_ll-paths stats` about one port. Sent as it is.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "paths/record.hpp"

namespace sm_ll::paths {

struct Counters {
  std::uint64_t requests = 0;
  std::uint64_t failure_reports = 0;
  std::uint64_t unanswered = 0;  // requests told to use rdma_cm
  std::uint64_t path_queries = 0;
  std::uint64_t table_queries = 0;
  std::uint64_t subscriptions = 0;
  std::uint64_t sm_checks = 0;
  std::uint64_t traps = 0;
  std::uint64_t full_refreshes = 0;
  std::uint64_t busy_replies = 0;
  std::uint64_t timeouts = 0;
  std::uint64_t stale_replies = 0;
};

struct PortStatus {
  std::array<char, 32> name{};  // device:port, with a closing NUL
  Gid gid;
  std::uint16_t lid = 0;
  std::uint16_t sm_lid = 0;
  std::uint16_t lmc = 0;
  bool active = false;
  bool subscribed = false;
  std::uint64_t pending = 0;  // pairs to fetch or refresh
  Counters counters;
};

// Asks the daemon. Throws an error that says why if none answers.
std::vector<PortStatus> ask_status(const std::string& directory);

}  // namespace sm_ll::paths
