// Applies an MPI operation to packed operands, always in the same pairs: ((0 1) (2 3)) ((4 5) 6).
#pragma once

#include <span>

#include "coll_sm/kernels.hpp"

namespace sm_ll::coll {

class Reducer {
 public:
  Reducer(ompi_op_t* operation, ompi_datatype_t* type, ompi_communicator_t* communicator)
      : operation_(operation),
        type_(type),
        communicator_(communicator),
        kernel_(kernel_for(operation, type)) {}

  // At least two operands. The result may be one of them.
  void fold(std::span<const std::byte* const> operands, std::byte* result, size_t bytes) const {
    if (operands.size() == 2) return combine(result, operands[0], operands[1], bytes);
    fold_at_depth(operands, result, bytes, 0);
  }

 private:
  void combine(std::byte* result, const std::byte* left, const std::byte* right, size_t bytes) const {
    if (kernel_ != nullptr) return kernel_(result, left, right, bytes);
    combine_by_open_mpi(result, left, right, bytes);
  }
  const std::byte* fold_at_depth(std::span<const std::byte* const> operands, std::byte* result, size_t bytes,
                                 size_t depth) const;
  void combine_by_open_mpi(std::byte* result, const std::byte* left, const std::byte* right,
                           size_t bytes) const;

  ompi_op_t* operation_;
  ompi_datatype_t* type_;
  ompi_communicator_t* communicator_;
  Kernel kernel_;
};

}  // namespace sm_ll::coll
