#pragma once

#include <mpi.h>

namespace sm_ll::mpi_test {

// The whole life of a copy of this program that a test has spawned.
void serve_parent(MPI_Comm parent);

}  // namespace sm_ll::mpi_test
