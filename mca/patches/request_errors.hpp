// Open MPI 4.1 and 5.0: MPI_Waitall, MPI_Testall and MPI_Testany return MPI_SUCCESS for a persistent request
// that has failed. With threads, MPI_Waitall also hangs on a request that failed before the call.
#pragma once

#include <span>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Open MPI's functions, as they were.
extern ompi_request_fns_t stock_requests;

void mend_request_errors();
// When Open MPI starts again it fills the PML's table anew, but not this one.
void restore_request_functions();

// Ends an MPI_Waitall or MPI_Testall in which a request has failed.
int collect_with_errors(std::span<ompi_request_t*> requests, ompi_status_public_t* statuses);

}  // namespace sm_ll::mca
