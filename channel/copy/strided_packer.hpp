// Packs the regular layouts that most programs use, without an interpreter: rows of equally spaced blocks.
#pragma once

#include "channel/copy/cursor.hpp"

namespace sm_ll {

struct Strides {
  std::byte* first_block;
  size_t block_bytes;
  size_t blocks_per_row;
  ptrdiff_t block_stride;
  ptrdiff_t row_stride;
};

class StridedPacker final : public Packer {
 public:
  explicit StridedPacker(const Strides& strides) : strides_(strides), row_(strides.first_block) {}

  void pack(std::byte* to, size_t bytes) override;
  void unpack(const std::byte* from, size_t bytes) override;

 private:
  template <bool kPack>
  void move(std::byte* packed, size_t bytes);

  Strides strides_;
  std::byte* row_;
  size_t block_ = 0;
  size_t within_block_ = 0;
};

}  // namespace sm_ll
