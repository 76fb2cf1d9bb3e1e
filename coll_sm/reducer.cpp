#include "coll_sm/reducer.hpp"

#include <sys/mman.h>

#include <bit>
#include <system_error>

namespace sm_ll::coll {
namespace {

constexpr size_t kBytesInCache = size_t{4} << 10;
constexpr size_t kMaxDenseRoom = size_t{64} << 10;

// The addresses that so many elements take, from their buffer's.
struct Footprint {
  Footprint(const opal_datatype_t& type, size_t count) {
    // A user's function may copy whole structures, with their padding. Bounds further off are only a trick.
    constexpr ptrdiff_t kMaxPadding = 4096;
    const ptrdiff_t last = static_cast<ptrdiff_t>(count - 1) * (type.ub - type.lb);
    lowest = std::clamp(std::min(type.lb, type.ub), type.true_lb - kMaxPadding, type.true_lb) +
             std::min<ptrdiff_t>(last, 0);
    lowest &= -static_cast<ptrdiff_t>(alignof(std::max_align_t));
    const ptrdiff_t highest =
        std::clamp(std::max(type.lb, type.ub), type.true_ub, type.true_ub + kMaxPadding) +
        std::max<ptrdiff_t>(last, 0);
    bytes = round_up(static_cast<size_t>(highest - lowest), kCacheLine);
  }

  ptrdiff_t lowest;
  size_t bytes;
};

}  // namespace

bool Reducer::commutes() const {
  int answer = 1;
  if (kernel_.combine == nullptr) PMPI_Op_commutative(operation_, &answer);
  return answer != 0;
}

void Reducer::fold_many(Operands operands, std::byte* result, size_t bytes) {
  const size_t stripe = std::min(round_up(kBytesInCache, element_bytes()), bytes);
  const Scratch::Buffer spare = op_.take(2 * stripe * static_cast<size_t>(std::bit_width(operands.size())));
  std::array<const std::byte*, CollectivePlan::kMaxGroupWidth> shifted;
  for (size_t at = 0; at < bytes; at += stripe) {
    for (size_t index = 0; index < operands.size(); ++index) shifted[index] = operands[index] + at;
    fold_in_pairs({shifted.data(), operands.size()}, result + at, std::min(stripe, bytes - at), spare.get());
  }
}

void Reducer::fold_in_pairs(Operands operands, std::byte* result, size_t bytes, std::byte* spare) {
  const size_t half = std::bit_floor(operands.size() - 1);
  const auto fold_part = [&](Operands part, std::byte* room) -> const std::byte* {
    if (part.size() == 1) return part[0];
    fold_in_pairs(part, room, bytes, room + bytes);
    return room;
  };
  const std::byte* left = fold_part(operands.first(half), spare);
  combine(result, left, fold_part(operands.subspan(half), spare + bytes), bytes);
}

void Reducer::Unmap::operator()(std::byte* start) const { munmap(start, bytes); }

// Only the pages that the elements touch cost anything.
std::byte* Reducer::sparse_room(size_t bytes) {
  if (sparse_room_) return sparse_room_.get();
  void* start =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    throw std::system_error(
        errno, std::generic_category(),
        "no addresses for a reduction's datatype that spans " + std::to_string(bytes / 2) + " bytes");
  }
  madvise(start, bytes, MADV_NOHUGEPAGE);
  sparse_room_ = {static_cast<std::byte*>(start), Unmap{bytes}};
  return sparse_room_.get();
}

// An operation takes its operands in the datatype's own layout, and overwrites the right one. A user's
// function may even write to the left, which other ranks are reading, so both are copies.
void Reducer::combine_by_open_mpi(std::byte* result, const std::byte* left, const std::byte* right,
                                  size_t bytes) {
  if (bytes == 0) return;
  const opal_datatype_t& type = type_->super;
  const size_t stride = std::max(static_cast<size_t>(std::abs(type.ub - type.lb)), type.size);
  const bool is_sparse = Footprint(type, 1).bytes > 16 * kMaxDenseRoom;
  const size_t at_once = is_sparse ? 1 : std::clamp<size_t>(kMaxDenseRoom / stride, 1, bytes / type.size);
  const Footprint footprint(type, at_once);
  const Scratch::Buffer dense = op_.take(is_sparse ? 0 : 2 * footprint.bytes);
  std::byte* room = is_sparse ? sparse_room(2 * footprint.bytes) : dense.get();
  const void* base = plain(room, 1).block(-footprint.lowest).base;

  const mca_coll_base_comm_coll_t& table = *op_.team().communicator->c_coll;
  for (size_t at = 0; at < bytes; at += at_once * type.size) {
    const TypedBuffer in{base, std::min(at_once, (bytes - at) / type.size), type_};
    const TypedBuffer in_out{plain(base, footprint.bytes).block(1).base, in.count, type_};
    unpack({left + at, in.bytes()}, in);
    unpack({right + at, in.bytes()}, in_out);
    op_.fail(table.coll_reduce_local(in.base, const_cast<void*>(in_out.base), static_cast<int>(in.count),
                                     type_, operation_, table.coll_reduce_local_module));
    pack(in_out, result + at);
  }
}

}  // namespace sm_ll::coll
