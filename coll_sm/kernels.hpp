// Loops for the commonest reductions. Open MPI's own work in place, which would cost a copy of one operand,
// and some are wrong: narrow sums saturate, and MPI_UNSIGNED_LONG is compared as if it had a sign.
#pragma once

#include <cstddef>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::coll {

struct Kernel {
  // The result may be either operand, but must not overlap one otherwise. Null if we have none.
  void (*combine)(std::byte* result, const std::byte* left, const std::byte* right, size_t bytes) = nullptr;
  bool is_exact = false;  // The order of the operands does not matter.
};

Kernel kernel_for(const ompi_op_t* operation, const ompi_datatype_t* type);

}  // namespace sm_ll::coll
