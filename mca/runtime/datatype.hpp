// A user's buffer, count and datatype as a run of bytes.
#pragma once

#include "channel/copy/cursor.hpp"
#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

enum class Access { read, write };

struct TypedBuffer {
  const void* base;
  size_t count;
  ompi_datatype_t* type;

  size_t bytes() const { return count * type->super.size; }

  bool is_contiguous() const {
    const uint16_t flags = type->super.flags;
    return (flags & OPAL_DATATYPE_FLAG_NO_GAPS) != 0 || bytes() == 0 ||
           (count == 1 && (flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0);
  }

  // Where the data of a contiguous buffer begins. The base may be MPI_BOTTOM, a null pointer.
  std::byte* start() const { return shifted(type->super.true_lb); }

  // The buffer that lies so many times this one's extent further on.
  TypedBuffer block(ptrdiff_t index) const {
    return {shifted(index * static_cast<ptrdiff_t>(count) * (type->super.ub - type->super.lb)), count, type};
  }

  // The cursor keeps the datatype alive if it needs it.
  Cursor cursor(Access access) const { return is_contiguous() ? Cursor(start()) : cursor_with_gaps(access); }

 private:
  std::byte* shifted(ptrdiff_t bytes) const {
    return reinterpret_cast<std::byte*>(reinterpret_cast<intptr_t>(base) + bytes);
  }
  Cursor cursor_with_gaps(Access access) const;
};

// Copies as much as fits.
void copy(const TypedBuffer& to, const TypedBuffer& from);

}  // namespace sm_ll::mca
