// Applies an MPI operation to packed operands, always in the same pairs: ((0 1) (2 3)) ((4 5) 6).
#pragma once

#include "coll_sm/kernels.hpp"
#include "coll_sm/operation.hpp"

namespace sm_ll::coll {

using Operands = std::span<const std::byte* const>;

class Reducer {
 public:
  Reducer(Operation& op, ompi_op_t* operation, ompi_datatype_t* type)
      : op_(op), operation_(operation), type_(type), kernel_(kernel_for(operation, type)) {}

  size_t element_bytes() const { return type_->super.size; }

  // On this tree, the result's bits depend only on which ranks share a node.
  const Tree& tree() const {
    Team& team = op_.team();
    if (kernel_.is_exact) return team.by_common_order();
    return team.by_node().keeps_rank_order() || commutes() ? team.by_node() : team.by_rank();
  }

  // At least two operands. The result may be one of them.
  void fold(Operands operands, std::byte* result, size_t bytes) {
    if (operands.size() == 2) return combine(result, operands[0], operands[1], bytes);
    fold_many(operands, result, bytes);
  }

  void combine(std::byte* result, const std::byte* left, const std::byte* right, size_t bytes) {
    if (kernel_.combine != nullptr) return kernel_.combine(result, left, right, bytes);
    combine_by_open_mpi(result, left, right, bytes);
  }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(std::byte* start) const;
  };

  bool commutes() const;
  void fold_many(Operands operands, std::byte* result, size_t bytes);
  void fold_in_pairs(Operands operands, std::byte* result, size_t bytes, std::byte* spare);
  void combine_by_open_mpi(std::byte* result, const std::byte* left, const std::byte* right, size_t bytes);
  std::byte* sparse_room(size_t bytes);

  Operation& op_;
  ompi_op_t* operation_;
  ompi_datatype_t* type_;
  Kernel kernel_;
  std::unique_ptr<std::byte, Unmap> sparse_room_;
};

// A user's buffer as packed bytes.
class Packed {
 public:
  Packed(Operation& op, const TypedBuffer& buffer, bool has_input) : buffer_(buffer) {
    if (buffer.is_contiguous()) [[likely]]
      return;
    copy_ = op.take(buffer.bytes());
    if (has_input) pack(buffer, copy_.get());
  }

  std::byte* data() const { return copy_ ? copy_.get() : buffer_.start(); }
  void write_back() const {
    if (copy_) unpack({copy_.get(), buffer_.bytes()}, buffer_);
  }

 private:
  TypedBuffer buffer_;
  Scratch::Buffer copy_;
};

}  // namespace sm_ll::coll
