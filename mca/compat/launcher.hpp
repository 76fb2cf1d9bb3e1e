// How the releases' mpirun differ.
#pragma once

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// It reads the parameter files itself, and hands their values to the ranks as environment variables.
inline constexpr bool kLauncherExportsFiles = OMPI_MAJOR_VERSION >= 5;

}  // namespace sm_ll::mca
