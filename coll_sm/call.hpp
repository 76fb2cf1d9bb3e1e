// The arguments of any collective call.
#pragma once

#include "mca/runtime/datatype.hpp"

namespace sm_ll::coll {

using mca::TypedBuffer;

inline TypedBuffer plain(const void* start, size_t bytes) { return {start, bytes, MPI_BYTE}; }

inline void pack(const TypedBuffer& from, std::byte* to, Stores stores = Stores::cached) {
  if (from.is_contiguous()) [[likely]]
    return copy_bytes(to, from.start(), from.bytes(), stores);
  from.cursor(mca::Access::read).read(to, from.bytes(), stores);
}

// As much as fits.
inline void unpack(std::span<const std::byte> from, const TypedBuffer& to) {
  const size_t bytes = std::min(from.size(), to.bytes());
  if (to.is_contiguous()) [[likely]]
    return copy_bytes(to.start(), from.data(), bytes);
  to.cursor(mca::Access::write).write(from.data(), bytes);
}

// A buffer with one block for each rank. Without counts, the blocks are alike and follow each other.
struct Blocks {
  TypedBuffer first = plain(nullptr, 0);
  ptrdiff_t blocks = 0;  // The length of the arrays.
  const int* counts = nullptr;
  const int* displacements = nullptr;  // In extents, or with `types` in bytes.
  const MPI_Aint* wide_displacements = nullptr;
  ompi_datatype_t* const* types = nullptr;

  TypedBuffer of(int rank) const {
    if (counts == nullptr) return first.block(rank);
    const ptrdiff_t displacement = displacements != nullptr ? displacements[rank] : wide_displacements[rank];
    const TypedBuffer unit{first.base, 1, types != nullptr ? MPI_BYTE : first.type};
    return {unit.block(displacement).base, static_cast<size_t>(counts[rank]),
            types != nullptr && counts[rank] != 0 ? types[rank] : unit.type};
  }
};

struct Neighbors;

// What a rank does not use is left empty. In place, `send` describes the data where it lies.
struct Call {
  Blocks send;
  Blocks receive;
  int root = 0;
  bool is_in_place = false;
  bool counts_vary = false;  // Then a block may be shorter than its room, as in Open MPI.
  ompi_op_t* operation = nullptr;
  const Neighbors* neighbors = nullptr;
  ompi_request_t* delegate = nullptr;  // Open MPI's request, if that does the work.
};

}  // namespace sm_ll::coll
