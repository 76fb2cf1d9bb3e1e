#include "channel/copy/strided_packer.hpp"

#include <algorithm>

namespace sm_ll {
namespace {

// A width of 0 is not known at compile time.
template <bool kPack, size_t kWidth>
void move_blocks_of(std::byte* packed, std::byte* block, size_t count, size_t width, ptrdiff_t stride) {
#pragma GCC unroll 4
  for (size_t index = 0; index < count; ++index) {
    std::byte* flat = packed + index * (kWidth != 0 ? kWidth : width);
    std::byte* spread = block + static_cast<ptrdiff_t>(index) * stride;
    copy_bytes(kPack ? flat : spread, kPack ? spread : flat, kWidth != 0 ? kWidth : width);
  }
}

template <bool kPack>
void move_blocks(std::byte* packed, std::byte* block, size_t count, size_t width, ptrdiff_t stride) {
  const auto move = width == 4    ? move_blocks_of<kPack, 4>
                    : width == 8  ? move_blocks_of<kPack, 8>
                    : width == 16 ? move_blocks_of<kPack, 16>
                    : width == 64 ? move_blocks_of<kPack, 64>
                                  : move_blocks_of<kPack, 0>;
  move(packed, block, count, width, stride);
}

}  // namespace

template <bool kPack>
void StridedPacker::move(std::byte* packed, size_t bytes) {
  const size_t width = strides_.block_bytes;
  while (bytes > 0) {
    std::byte* block = row_ + static_cast<ptrdiff_t>(block_) * strides_.block_stride;
    size_t moved = 0;
    if (within_block_ == 0 && bytes >= width) {
      const size_t count = std::min(bytes / width, strides_.blocks_per_row - block_);
      move_blocks<kPack>(packed, block, count, width, strides_.block_stride);
      moved = count * width;
      block_ += count;
    } else {
      moved = std::min(bytes, width - within_block_);
      move_blocks<kPack>(packed, block + within_block_, 1, moved, 0);
      within_block_ = (within_block_ + moved) % width;
      if (within_block_ == 0) ++block_;
    }
    packed += moved;
    bytes -= moved;
    if (block_ == strides_.blocks_per_row) {
      block_ = 0;
      row_ += strides_.row_stride;
    }
  }
}

void StridedPacker::pack(std::byte* to, size_t bytes) { move<true>(to, bytes); }
void StridedPacker::unpack(const std::byte* from, size_t bytes) {
  move<false>(const_cast<std::byte*>(from), bytes);
}

}  // namespace sm_ll
