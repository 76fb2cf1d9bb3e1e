// The buffer of a collective that holds one block per rank.
#pragma once

#include <vector>

#include "mca/runtime/datatype.hpp"

namespace sm_ll::coll {

inline mca::TypedBuffer typed(const void* base, int count, ompi_datatype_t* type) {
  return {base, static_cast<size_t>(count), type};
}

inline void pack(const mca::TypedBuffer& from, std::byte* to, Stores stores = Stores::cached) {
  from.cursor(mca::Access::read).read(to, from.bytes(), stores);
}

inline void unpack(const std::byte* from, const mca::TypedBuffer& to) {
  to.cursor(mca::Access::write).write(from, to.bytes());
}

struct Blocks {
  mca::TypedBuffer first;

  mca::TypedBuffer of(int rank) const { return first.block(rank); }
  mca::TypedBuffer all(size_t ranks) const { return {first.base, first.count * ranks, first.type}; }
};

// A buffer as plain bytes, for Open MPI's algorithms. Several of them cut or copy data by one side's
// datatype, and deliver wrong bytes if the other side describes the same data by another.
class AsBytes {
 public:
  AsBytes(const mca::TypedBuffer& buffer, bool has_input) : buffer_(buffer) {
    if (buffer.is_contiguous()) return;
    packed_.resize(buffer.bytes());
    if (has_input) pack(buffer, packed_.data());
  }

  std::byte* data() { return packed_.empty() ? buffer_.start() : packed_.data(); }

  void write_back() const {
    if (!packed_.empty()) unpack(packed_.data(), buffer_);
  }

 private:
  mca::TypedBuffer buffer_;
  std::vector<std::byte> packed_;
};

}  // namespace sm_ll::coll
