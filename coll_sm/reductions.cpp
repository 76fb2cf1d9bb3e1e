// Barrier, reduce, allreduce and reduce_scatter. Small data climbs a tree, and large data is split along the
// same tree, so both give the same bits.
#include "coll_sm/algorithms.hpp"
#include "coll_sm/converge.hpp"
#include "coll_sm/slices.hpp"

namespace sm_ll::coll {
namespace {

struct Folding {
  Reducer& reducer;
  const std::byte* so_far;
  std::byte* result;
  size_t piece_bytes;

  size_t bytes(Range /*places*/) const { return piece_bytes; }
  const std::byte* partial(Range /*places*/) const { return so_far; }
  void merge(const Group& group, const Operation& op) {
    std::array<const std::byte*, CollectivePlan::kMaxGroupWidth> operands;
    for (size_t member = 0, index = 0; member < group.members(); ++member)
      operands[member] = member == group.own_member ? so_far : op.frame(index++).data.data();
    reducer.fold({operands.data(), group.members()}, result, piece_bytes);
    so_far = result;
  }
  void take(const std::byte* data) const { copy_bytes(result, data, piece_bytes); }
};

// The root's word goes down to those that wait for it.
Task pass_consent(Operation& op, const Ascent& ascent, Agreement& agreement) {
  const size_t led = ascent.tree.groups_led(ascent.root);
  if (agreement.holds() && led < ascent.tree.groups().size()) {
    op.expect(ascent.tree.parent(led, ascent.root), 1);
    co_await op.all_frames();
    agreement.check(op.frame(0), 0);
    op.release_frames();
  }
  if (ascent.awaiting_consent->all().empty()) co_return;
  co_await op.draft(1, ascent.awaiting_consent->all(), 0);
  op.publish(agreement.header());
}

// `result` is null on a rank that wants none.
Task reduce_in_slices(Operation& op, const Ascent& ascent, Reducer& reducer, std::span<const std::byte> own,
                      std::byte* result) {
  const size_t element = reducer.element_bytes();
  const size_t segments = (own.size() - 1) / op.team().plan.segment_bytes + 1;
  const size_t segment = round_up((own.size() - 1) / segments + 1, element);
  const Scratch::Buffer room = op.take(result == nullptr ? segment : 0);
  for (size_t at = 0; at < own.size(); at += segment) {
    const Slices slices{ascent.tree, std::min(segment, own.size() - at) / element, element};
    std::byte* vector = result != nullptr ? result + at : room.get();
    co_await reduce_to_slices(op, slices, reducer, own.data() + at,
                              vector + slices.final_of(op.team().rank()).begin);
    co_await gather_slices(op, slices, vector, ascent.root);
  }
}

}  // namespace

Task barrier(Operation& op, const Call& /*call*/) {
  Agreement agreement(op, 0);
  const Ascent ascent{op.team().by_place(), kEveryRank};
  co_await agree(op, ascent, agreement);
}

Task reduce(Operation& op, const Call& call) {
  const CollectivePlan& plan = op.team().plan;
  const size_t bytes = call.send.first.bytes();
  const bool is_rooted = call.root != kEveryRank;
  const bool wants_result = !is_rooted || call.root == op.team().rank();
  Reducer reducer(op, call.operation, call.send.first.type);
  const Packed own(op, call.send.first, true);
  const Packed result(op, call.receive.first, false);
  Agreement agreement(op, bytes);
  RankList with_more;
  RankList awaiting_consent;
  Ascent ascent{reducer.tree(), call.root, 0, is_rooted ? &with_more : nullptr, &awaiting_consent};

  const bool is_large = bytes > plan.max_tree_reduction;
  if (is_large) {
    agreement.announce(Agreement::kAwaitsConsent);
    co_await agree(op, ascent, agreement);
  } else {
    const size_t limit = is_rooted ? plan.piece_for(bytes) : plan.max_frame;
    const size_t piece = bytes <= limit
                             ? bytes
                             : std::max(round_down(limit, reducer.element_bytes()), reducer.element_bytes());
    const Scratch::Buffer partial = wants_result ? nullptr : op.take(piece);
    for (size_t at = 0;; at += piece) {
      const bool has_more = at + piece < bytes;
      agreement.announce(has_more ? Agreement::kHasMore : 0);
      Folding folding{reducer, own.data() + at, wants_result ? result.data() + at : partial.get(),
                      std::min(piece, bytes - at)};
      co_await converge(op, ascent, agreement, folding);
      if (!has_more || !agreement.holds()) break;
      ascent.step += 2;
      with_more.clear();
      co_await op.messages();
    }
  }

  if (is_rooted && (is_large || !agreement.holds())) {
    co_await pass_consent(op, ascent, agreement);
    for (const int child : with_more.all()) co_await discard_pieces(op, child, ascent.step + 2);
  }
  if (!agreement.holds()) co_return;
  if (is_large) {
    const std::span<const std::byte> data(own.data(), bytes);
    co_await reduce_in_slices(op, ascent, reducer, data, wants_result ? result.data() : nullptr);
  }
  result.write_back();
}

// `send` is the whole vector, and `send.counts`, if any, says how it is cut.
Task reduce_scatter(Operation& op, const Call& call) {
  const CollectivePlan& plan = op.team().plan;
  const size_t bytes = call.send.first.bytes();
  Reducer reducer(op, call.operation, call.send.first.type);
  const BlockBounds bounds(op, [&](int rank) {
    return call.counts_vary ? static_cast<size_t>(call.send.counts[rank]) * reducer.element_bytes()
                            : call.receive.first.bytes();
  });
  const Packed own(op, call.send.first, true);
  Agreement agreement(op, bounds.digest());
  const Ascent ascent{reducer.tree(), kEveryRank};
  const Range slice = bounds.of(op.team().rank());

  if (bytes <= std::min(plan.max_frame, plan.max_whole_reduce_scatter)) {
    const Scratch::Buffer whole = op.take(bytes);
    Folding folding{reducer, own.data(), whole.get(), bytes};
    co_await converge(op, ascent, agreement, folding);
    if (agreement.holds()) unpack({whole.get() + slice.begin, slice.size()}, call.receive.first);
    co_return;
  }
  co_await agree(op, ascent, agreement);
  if (!agreement.holds()) co_return;
  const bool is_direct = !call.is_in_place && call.receive.first.is_contiguous();
  const Scratch::Buffer room = op.take(is_direct ? 0 : slice.size());
  std::byte* result = is_direct ? call.receive.first.start() : room.get();
  // A rank holds its slice once for each member of the top group. Where one slice is most of the vector, that
  // would be many vectors.
  size_t largest = 0;
  for (int rank = 0; rank < op.team().size(); ++rank) largest = std::max(largest, bounds.of(rank).size());
  const bool is_lopsided = largest * ascent.tree.groups().back().members() > 2 * bytes;
  const size_t segment = is_lopsided ? round_up(plan.segment_bytes, reducer.element_bytes()) : bytes;
  for (size_t at = 0; at < bytes; at += segment) {
    const Range now{at, std::min(at + segment, bytes)};
    const auto clipped = [&](size_t offset) { return std::clamp(offset, now.begin, now.end); };
    const BlockBounds parts(
        op, [&](int rank) { return clipped(bounds.of(rank).end) - clipped(bounds.of(rank).begin); });
    const Slices slices{ascent.tree, now.size() / reducer.element_bytes(), reducer.element_bytes(),
                        parts.data()};
    co_await reduce_to_slices(op, slices, reducer, own.data() + at,
                              result + (std::clamp(at, slice.begin, slice.end) - slice.begin));
  }
  if (!is_direct) unpack({room.get(), slice.size()}, call.receive.first);
}

}  // namespace sm_ll::coll
