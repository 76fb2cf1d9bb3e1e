#include "coll_sm/agreement.hpp"

#include "coll_sm/converge.hpp"

namespace sm_ll::coll {
namespace {

struct NoData {
  static size_t bytes(Range /*places*/) { return 0; }
  static const std::byte* partial(Range /*places*/) {
    static constexpr std::byte kNothing[64]{};
    return kNothing;
  }
  static void merge(const Group& /*group*/, const Operation& /*op*/) {}
  static void take(const std::byte* /*result*/) {}
};

}  // namespace

Task agree(Operation& op, const Ascent& ascent, Agreement& agreement) {
  static constexpr NoData kNoData;
  return converge(op, ascent, agreement, kNoData);
}

Task discard_pieces(Operation& op, int writer, uint32_t step) {
  for (bool has_more = true; has_more; step += 2) {
    op.expect(writer, step);
    co_await op.all_frames();
    has_more = (op.frame(0).header & Agreement::kHasMore) != 0;
    op.release_frames();
  }
}

}  // namespace sm_ll::coll
