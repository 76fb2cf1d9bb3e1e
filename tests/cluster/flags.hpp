// Files that both guests and the host can see, to signal without MPI.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/mpi/harness/test.hpp"

namespace sm_ll::mpi_test {

inline std::filesystem::path flag(const char* name) {
  const char* folder = std::getenv("OMPI_SM_LL_FLAGS");
  if (folder == nullptr) fail("OMPI_SM_LL_FLAGS is not set: run this through tests/cluster/scenarios.py");
  return std::filesystem::path(folder) / name;
}

inline void raise_flag(const char* name) { std::ofstream{flag(name)}; }

inline void stay_outside_until(const char* name) {
  while (!exists(flag(name))) sleep_for(0.1);
}

}  // namespace sm_ll::mpi_test
