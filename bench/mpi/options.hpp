// The command line of sm_ll-mpibench.
#pragma once

#include <string>
#include <vector>

#include "bench/mpi/catalog.hpp"

namespace sm_ll::bench {

struct Options {
  enum class Action { kRun, kList, kHelp, kVersion };
  Action action = Action::kRun;
  Catalog cases;  // those chosen, at the chosen sizes
  Effort effort;
  bool thread_multiple = false;
  std::string driver;  // the socket that orders come from; empty when run by hand
};

extern const char* const kUsage;

// Throws std::invalid_argument, with a message for the user.
Options parse_options(int argc, char** argv, const Catalog& catalog);

}  // namespace sm_ll::bench
