#include "coll_sm/reducer.hpp"

#include <bit>

#include "coll_sm/team.hpp"
#include "mca/runtime/datatype.hpp"

namespace sm_ll::coll {

const std::byte* Reducer::fold_at_depth(std::span<const std::byte* const> operands, std::byte* result,
                                        size_t bytes, size_t depth) const {
  const size_t half = std::bit_floor(operands.size() - 1);
  const auto fold_part = [&](std::span<const std::byte* const> part, size_t its_depth) {
    return part.size() == 1
               ? part[0]
               : fold_at_depth(part, scratch().pairs.get(its_depth, bytes), bytes, its_depth + 1);
  };
  const std::byte* left = fold_part(operands.first(half), depth);
  const std::byte* right = fold_part(operands.subspan(half), depth + 1);
  combine(result, left, right, bytes);
  return result;
}

// An operation takes its operands in the datatype's own layout, and overwrites the right one. A user's
// function may even write to the left, which other ranks are reading, so both are copies.
void Reducer::combine_by_open_mpi(std::byte* result, const std::byte* left, const std::byte* right,
                                  size_t bytes) const {
  if (bytes == 0) return;
  const opal_datatype_t& type = type_->super;
  const size_t count = bytes / type.size;
  const ptrdiff_t last = static_cast<ptrdiff_t>(count - 1) * (type.ub - type.lb);
  const ptrdiff_t lowest = std::min({type.lb, type.true_lb, type.ub}) + std::min<ptrdiff_t>(last, 0);
  const ptrdiff_t highest = std::max({type.ub, type.true_ub, type.lb}) + std::max<ptrdiff_t>(last, 0);
  const ptrdiff_t aligned_lowest = lowest & -static_cast<ptrdiff_t>(alignof(std::max_align_t));
  const auto unpacked = [&](size_t index, const std::byte* packed) {
    std::byte* room = scratch().operands.get(index, static_cast<size_t>(highest - aligned_lowest));
    const mca::TypedBuffer buffer{room - aligned_lowest, count, type_};
    buffer.cursor(mca::Access::write).write(packed, bytes);
    return buffer;
  };

  const mca::TypedBuffer in = unpacked(0, left);
  const mca::TypedBuffer in_out = unpacked(1, right);
  const mca_coll_base_comm_coll_t& table = *communicator_->c_coll;
  check(table.coll_reduce_local(in.base, const_cast<void*>(in_out.base), static_cast<int>(count), type_,
                                operation_, table.coll_reduce_local_module));
  in_out.cursor(mca::Access::read).read(result, bytes);
}

}  // namespace sm_ll::coll
