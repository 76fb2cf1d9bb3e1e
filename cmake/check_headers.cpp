// Runs during the build, and fails unless Open MPI's headers describe its libraries.
#include <cstdio>

#include "mca/compat/fingerprint.hpp"

int main() {
  const auto mismatch = sm_ll::mca::fingerprint_mismatch();
  if (!mismatch) return 0;
  std::fprintf(
      stderr,
      "error: Open MPI's headers do not fit its libraries: %s. SM_LL_OPENMPI_SOURCE must be the source of "
      "this very install, with its vendor's patches, and LD_LIBRARY_PATH must name no other Open MPI.\n",
      mismatch->c_str());
  return 1;
}
