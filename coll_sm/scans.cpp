// Scan and exscan. Data flows only towards higher ranks, so no rank waits for a higher one.
#include "coll_sm/agreement.hpp"
#include "coll_sm/algorithms.hpp"
#include "coll_sm/reducer.hpp"

namespace sm_ll::coll {
namespace {

constexpr uint32_t kFirstPieceStep = 72;  // After all rounds, and with a slot far from theirs.

struct Prefix {
  Reducer& reducer;
  const std::byte* own;
  std::byte* result;  // May be `own`.
  size_t bytes;
  bool is_inclusive;
};

// In each round a rank's partial result comes to stand for `radix` times as many ranks before it.
Task scan_by_doubling(Operation& op, const Prefix& prefix, Agreement& agreement, bool& has_pieces_to_read) {
  const int self = op.team().rank();
  const int size = op.team().size();
  const auto radix = static_cast<int64_t>(op.team().plan.scan_radix);
  const Scratch::Buffer rooms = op.take(3 * prefix.bytes);
  std::byte* inclusive = rooms.get();
  std::byte* exclusive = inclusive + prefix.bytes;
  std::byte* of_round = exclusive + prefix.bytes;
  const std::byte* partial = prefix.own;
  RankList readers;
  uint32_t round = 0;
  for (int64_t distance = 1; distance < size; distance *= radix, ++round) {
    readers.clear();
    for (int64_t far = distance; far < distance * radix && self + far < size; far += distance)
      readers.add(static_cast<int>(self + far));
    if (!readers.all().empty()) {
      const Draft draft = co_await op.draft(round, readers.all(), prefix.bytes);
      copy_bytes(draft.data, partial, prefix.bytes, draft.stores);
      op.publish(agreement.header());
    }

    const auto writers = static_cast<size_t>(std::min(self / distance, radix - 1));
    if (writers == 0) continue;
    for (auto far = static_cast<int64_t>(writers) * distance; far > 0; far -= distance)
      op.expect(static_cast<int>(self - far), round);
    co_await op.all_frames();
    std::array<const std::byte*, CollectivePlan::kMaxGroupWidth> operands;
    for (size_t index = 0; index < writers; ++index) {
      agreement.check(op.frame(index), prefix.bytes);
      operands[index] = op.frame(index).data.data();
    }
    if (round == 0) has_pieces_to_read = (op.frame(writers - 1).header & Agreement::kHasMore) != 0;
    if (agreement.holds() && prefix.bytes != 0) {
      if (writers > 1) prefix.reducer.fold({operands.data(), writers}, of_round, prefix.bytes);
      const std::byte* earlier = writers > 1 ? of_round : operands[0];
      prefix.reducer.combine(inclusive, earlier, partial, prefix.bytes);
      partial = inclusive;
      if (!prefix.is_inclusive) {
        round == 0 ? copy_bytes(exclusive, earlier, prefix.bytes)
                   : prefix.reducer.combine(exclusive, earlier, exclusive, prefix.bytes);
      }
    }
    op.release_frames();
  }
  const std::byte* result = prefix.is_inclusive ? partial : exclusive;
  if (agreement.holds() && result != prefix.result && (prefix.is_inclusive || self != 0))
    copy_bytes(prefix.result, result, prefix.bytes);
}

// Each piece goes from rank to rank, so each rank combines each byte once.
Task scan_along_chain(Operation& op, const Prefix& prefix) {
  const int self = op.team().rank();
  const int next = self + 1;
  const size_t element = prefix.reducer.element_bytes();
  const size_t piece = std::max(round_down(op.team().plan.piece_for(prefix.bytes), element), element);
  const Scratch::Buffer room = op.take(prefix.is_inclusive ? 0 : piece);
  uint32_t step = kFirstPieceStep;
  for (size_t at = 0; at < prefix.bytes; at += piece, step += 2) {
    const size_t bytes = std::min(piece, prefix.bytes - at);
    const std::byte* partial = prefix.own + at;
    if (self != 0) {
      op.expect(self - 1, step);
      co_await op.all_frames();
      const std::span<const std::byte> earlier = op.frame(0).data;
      std::byte* inclusive = prefix.is_inclusive ? prefix.result + at : room.get();
      if (earlier.size() != bytes) op.fail(MPI_ERR_TYPE);
      if (earlier.size() == bytes && (prefix.is_inclusive || next < op.team().size()))
        prefix.reducer.combine(inclusive, earlier.data(), partial, bytes);
      if (!prefix.is_inclusive) unpack(earlier, plain(prefix.result + at, bytes));
      partial = inclusive;
      op.release_frames();
    }
    if (next < op.team().size()) {
      const Draft draft = co_await op.draft(step, {&next, 1}, bytes);
      copy_bytes(draft.data, partial, bytes, draft.stores);
      op.publish(at + bytes < prefix.bytes ? Agreement::kHasMore : 0);
    }
    if (self == 0 && prefix.is_inclusive && prefix.result != prefix.own)
      copy_bytes(prefix.result + at, partial, bytes);
    co_await op.messages();
  }
}

Task scan_either(Operation& op, const Call& call, bool is_inclusive) {
  const int self = op.team().rank();
  const size_t bytes = call.send.first.bytes();
  const bool wants_result = is_inclusive || self != 0;
  const bool is_large = bytes > op.team().plan.max_doubling_scan;
  Reducer reducer(op, call.operation, call.send.first.type);
  const Packed own(op, call.send.first, true);
  const Packed result(op, call.receive.first, false);
  Prefix prefix{reducer, own.data(), result.data(), is_large ? 0 : bytes, is_inclusive};
  Agreement agreement(op, bytes);
  agreement.announce(is_large ? Agreement::kHasMore : 0);
  bool has_pieces_to_read = false;
  co_await scan_by_doubling(op, prefix, agreement, has_pieces_to_read);

  if (agreement.holds()) {
    prefix.bytes = bytes;
    if (is_large) co_await scan_along_chain(op, prefix);
    if (wants_result) result.write_back();
    co_return;
  }
  // All higher ranks know of the mismatch too, but not all lower ones.
  const int next = self + 1;
  if (is_large && next < op.team().size()) {
    co_await op.draft(kFirstPieceStep, {&next, 1}, 0);
    op.publish(0);
  }
  if (has_pieces_to_read) co_await discard_pieces(op, self - 1, kFirstPieceStep);
}

}  // namespace

Task scan(Operation& op, const Call& call) { return scan_either(op, call, true); }
Task exscan(Operation& op, const Call& call) { return scan_either(op, call, false); }

}  // namespace sm_ll::coll
