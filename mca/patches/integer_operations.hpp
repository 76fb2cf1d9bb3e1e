// Open MPI 4.1 and 5.0: sums of 8- and 16-bit integers saturate where it uses AVX, and MPI_MIN and MPI_MAX
// take some integer types with the wrong sign. This puts other loops into its tables of those three
// operations, for every caller: its own collectives, MPI_Reduce_local and MPI_Accumulate.
#pragma once

#include <cstddef>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// The result may be either operand, but must not overlap one otherwise.
using Combine = void (*)(std::byte* result, const std::byte* left, const std::byte* right, size_t bytes);

// `loop_for` gets a predefined type, and gives null to leave it to Open MPI.
void mend_integer_operations(Combine (*loop_for)(const ompi_op_t* operation, const ompi_datatype_t* type));

}  // namespace sm_ll::mca
