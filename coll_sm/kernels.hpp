// Loops for the commonest reductions. Open MPI's own work in place, which would cost a copy of one operand.
#pragma once

#include "mca/patches/integer_operations.hpp"

namespace sm_ll::coll {

struct Kernel {
  mca::Combine combine = nullptr;  // Null if we have none.
  bool is_exact = false;           // The order of the operands does not matter.
};

Kernel kernel_for(const ompi_op_t* operation, const ompi_datatype_t* type);

}  // namespace sm_ll::coll
