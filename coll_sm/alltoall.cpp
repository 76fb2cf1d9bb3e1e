// Alltoall. Beyond a flat team, small blocks go by Bruck's algorithm: in each round a block moves on by one
// digit of the distance to its reader.
#include "coll_sm/agreement.hpp"
#include "coll_sm/algorithms.hpp"
#include "coll_sm/direct.hpp"

namespace sm_ll::coll {
namespace {

// The blocks whose distance has this digit at this weight. They lie in runs.
struct Digit {
  size_t value;
  size_t weight;
  const CollectivePlan& plan;

  size_t distance() const { return value * weight; }
  bool exists() const { return value < plan.bruck_radix && distance() < plan.shape.ranks; }

  // Calls visit(offset among all, offset among these, bytes), and returns the bytes of all runs.
  template <class Visit>
  size_t for_each_run(size_t block_bytes, Visit&& visit) const {
    size_t done = 0;
    for (size_t first = distance(); first < plan.shape.ranks; first += weight * plan.bruck_radix) {
      const size_t bytes = std::min(weight, plan.shape.ranks - first) * block_bytes;
      visit(first * block_bytes, done, bytes);
      done += bytes;
    }
    return done;
  }
  size_t bytes(size_t block_bytes) const {
    return for_each_run(block_bytes, [](size_t, size_t, size_t) {});
  }
};

// With large blocks the rounds carry only the agreement.
Task alltoall_in_rounds(Operation& op, const Call& call) {
  const CollectivePlan& plan = op.team().plan;
  const size_t size = plan.shape.ranks;
  const auto self = static_cast<size_t>(op.team().rank());
  const auto ahead = [&](size_t distance) { return static_cast<int>((self + distance) % size); };
  const size_t bytes = call.receive.first.bytes();
  const bool is_large = bytes > plan.max_forwarded;
  const bool sizes_match = call.send.first.bytes() == bytes;
  const size_t block = is_large || !sizes_match ? 0 : bytes;
  Agreement agreement(op, bytes);
  if (!sizes_match) agreement.check({}, 1);
  const Scratch::Buffer all = op.take(size * block);
  for (size_t far = 0; far < size && block != 0; ++far)
    pack(call.send.of(ahead(far)), all.get() + far * block);

  uint32_t first_step = 0;
  for (size_t weight = 1; weight < size; weight *= plan.bruck_radix) {
    for (Digit digit{1, weight, plan}; digit.exists(); ++digit.value) {
      const int reader = ahead(digit.distance());
      const auto step = static_cast<uint32_t>(first_step + digit.value);
      const Draft draft = co_await op.draft(step, {&reader, 1}, digit.bytes(block));
      digit.for_each_run(block, [&](size_t at, size_t in_frame, size_t run) {
        copy_bytes(draft.data + in_frame, all.get() + at, run);
      });
      op.publish(agreement.header());
      op.expect(ahead(size - digit.distance()), step);
    }
    co_await op.all_frames();
    for (Digit digit{1, weight, plan}; digit.exists(); ++digit.value) {
      const Frame& frame = op.frame(digit.value - 1);
      if (!agreement.check(frame, digit.bytes(block))) continue;
      digit.for_each_run(block, [&](size_t at, size_t in_frame, size_t run) {
        copy_bytes(all.get() + at, frame.data.data() + in_frame, run);
      });
    }
    op.release_frames();
    first_step += static_cast<uint32_t>(plan.bruck_radix);
  }

  if (!agreement.holds()) co_return;
  if (is_large) co_await exchange_directly(op, call, Pattern::alltoall);
  for (size_t far = 0; far < size && !is_large; ++far)
    unpack({all.get() + far * block, block}, call.receive.of(ahead(size - far)));
}

}  // namespace

Task alltoall(Operation& op, const Call& call) {
  const bool goes_directly = op.team().plan.is_flat || call.counts_vary;
  return goes_directly ? exchange_directly(op, call, Pattern::alltoall) : alltoall_in_rounds(op, call);
}

}  // namespace sm_ll::coll
