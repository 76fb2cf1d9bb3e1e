#include "mca/runtime/datatype.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <stdexcept>

#include "channel/copy/strided_packer.hpp"
#include "mca/compat/btl.hpp"
#include "mca/runtime/datatype_release.hpp"
#include "opal/datatype/opal_datatype_internal.h"

namespace sm_ll::mca {
namespace {

// Any datatype, through Open MPI's convertor.
class ConvertorPacker final : public Packer {
 public:
  ConvertorPacker(const TypedBuffer& buffer, Access access) : type_(buffer.type) {
    OMPI_DATATYPE_RETAIN(type_);
    OBJ_CONSTRUCT(&convertor_, opal_convertor_t);
    const auto prepare = access == Access::read ? opal_convertor_copy_and_prepare_for_send
                                                : opal_convertor_copy_and_prepare_for_recv;
    prepare(ompi_mpi_local_convertor, &type_->super, buffer.count, buffer.base, 0, &convertor_);
  }
  ConvertorPacker(const ConvertorPacker&) = delete;
  ConvertorPacker& operator=(const ConvertorPacker&) = delete;
  ~ConvertorPacker() override {
    OBJ_DESTRUCT(&convertor_);
    release_quietly(type_);
  }

  // The convertor will not split an element, so the one at the edge goes through a small buffer.
  void pack(std::byte* to, size_t bytes) override {
    while (bytes > 0) {
      if (carried_.empty() && bytes < carry_.size())
        carried_ = {carry_.data(), mca::pack(convertor_, carry_)};
      size_t moved = std::min(bytes, carried_.size());
      if (moved != 0) {
        std::memcpy(to, carried_.data(), moved);
        carried_ = carried_.subspan(moved);
      } else {
        moved = mca::pack(convertor_, {to, bytes});
      }
      if (moved == 0) throw std::runtime_error("a datatype holds fewer bytes than its size says");
      to += moved;
      bytes -= moved;
    }
  }

  // The convertor overruns its stack if it is given part of an element longer than 16 bytes. There is one
  // such.
  void unpack(const std::byte* from, size_t bytes) override {
    if ((type_->super.bdt_used & (1U << OPAL_DATATYPE_LONG_DOUBLE_COMPLEX)) != 0) return scatter(from, bytes);
    if (bytes == 0) return;
    iovec piece{const_cast<std::byte*>(from), bytes};
    uint32_t pieces = 1;
    opal_convertor_unpack(&convertor_, &piece, &pieces, &bytes);
  }

 private:
  // Asks the convertor only where the buffer's blocks lie.
  void scatter(const std::byte* from, size_t bytes) {
    while (bytes > 0) {
      if (blocks_left_.empty()) {
        auto count = static_cast<uint32_t>(blocks_.size());
        size_t total = 0;
        opal_convertor_raw(&convertor_, blocks_.data(), &count, &total);
        if (count == 0) throw std::runtime_error("a datatype holds fewer bytes than its size says");
        blocks_left_ = {blocks_.data(), count};
      }
      iovec& block = blocks_left_.front();
      const size_t moved = std::min(bytes, block.iov_len);
      std::memcpy(block.iov_base, from, moved);
      block = {static_cast<std::byte*>(block.iov_base) + moved, block.iov_len - moved};
      if (block.iov_len == 0) blocks_left_ = blocks_left_.subspan(1);
      from += moved;
      bytes -= moved;
    }
  }

  ompi_datatype_t* type_;
  opal_convertor_t convertor_;
  std::array<std::byte, 64> carry_;
  std::span<const std::byte> carried_;
  std::array<iovec, 16> blocks_;
  std::span<iovec> blocks_left_;
};

// Recognises vectors, resized types and the faces of subarrays in Open MPI's compiled description.
std::optional<Strides> strides_of(const TypedBuffer& buffer) {
  const opal_datatype_t& type = buffer.type->super;
  const ptrdiff_t extent = type.ub - type.lb;
  if ((type.flags & OPAL_DATATYPE_FLAG_CONTIGUOUS) != 0) {
    return Strides{buffer.start(), type.size, buffer.count, extent, 0};
  }

  const std::span description(type.opt_desc.desc, type.opt_desc.used);
  const bool is_looped = description.size() == 3 && description[0].elem.common.type == OPAL_DATATYPE_LOOP;
  if (is_looped ? buffer.count != 1 : description.size() != 1) return std::nullopt;
  const ddt_elem_desc_t& row = description[is_looped ? 1 : 0].elem;
  if ((row.common.flags & OPAL_DATATYPE_FLAG_DATA) == 0) return std::nullopt;
  const size_t rows = is_looped ? description[0].loop.loops : 1;
  return Strides{buffer.start() - type.true_lb + row.disp, type.size / rows / row.count, row.count,
                 row.extent, is_looped ? description[0].loop.extent : extent};
}

}  // namespace

Cursor TypedBuffer::cursor_with_gaps(Access access) const {
  if (const auto strides = strides_of(*this)) return Cursor(std::make_unique<StridedPacker>(*strides));
  return Cursor(std::make_unique<ConvertorPacker>(*this, access));
}

void copy(const TypedBuffer& to, const TypedBuffer& from) {
  size_t left = std::min(to.bytes(), from.bytes());
  if (from.is_contiguous()) return to.cursor(Access::write).write(from.start(), left);
  Cursor source = from.cursor(Access::read);
  if (to.is_contiguous()) return source.read(to.start(), left);

  Cursor target = to.cursor(Access::write);
  for (std::array<std::byte, 4096> piece; left > 0;) {
    const size_t bytes = std::min(left, piece.size());
    source.read(piece.data(), bytes);
    target.write(piece.data(), bytes);
    left -= bytes;
  }
}

}  // namespace sm_ll::mca
