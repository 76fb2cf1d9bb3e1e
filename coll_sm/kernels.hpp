// Loops for the commonest reductions. Open MPI's own work in place, which would cost a copy of one operand.
#pragma once

#include <cstddef>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::coll {

// The result may be either operand, but must not overlap one otherwise.
using Kernel = void (*)(std::byte* result, const std::byte* left, const std::byte* right, size_t bytes);

// Null if we have none.
Kernel kernel_for(const ompi_op_t* operation, const ompi_datatype_t* type);

}  // namespace sm_ll::coll
