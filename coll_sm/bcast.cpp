// Broadcast. The first frame says how much the root has, and that decides the rest.
#include "coll_sm/algorithms.hpp"
#include "coll_sm/slices.hpp"

namespace sm_ll::coll {
namespace {

struct Route {
  int parent;  // MPI_PROC_NULL at the root.
  std::span<const int> children;
};

Task bcast_by_messages(Operation& op, const Call& call, const Route& route, size_t bytes) {
  const TypedBuffer& buffer = call.send.first;
  const bool is_root = route.parent == MPI_PROC_NULL;
  const bool splits = op.team().plan.bcast_method(bytes) == BcastMethod::scatter_allgather;
  const bool is_plain = buffer.is_contiguous() && buffer.bytes() >= bytes;
  const bool needs_copy = !is_plain && (splits || buffer.bytes() != bytes);
  const Scratch::Buffer copy = op.take(needs_copy ? bytes : 0);
  if (needs_copy && is_root) pack(buffer, copy.get());
  const TypedBuffer data = needs_copy ? plain(copy.get(), bytes)
                           : is_plain ? plain(buffer.start(), bytes)
                                      : buffer;

  if (splits) {
    const Slices slices{op.team().by_common_order(), bytes, 1, nullptr, call.root};
    co_await scatter_slices(op, slices, data.start(), call.root);
    co_await gather_slices(op, slices, data.start(), kEveryRank);
  } else {
    if (!is_root) {
      op.receive(route.parent, data);
      co_await op.messages();
    }
    for (const int child : route.children) op.send(child, data);
    co_await op.messages();
  }
  if (needs_copy && !is_root) unpack({copy.get(), bytes}, buffer);
}

}  // namespace

Task bcast(Operation& op, const Call& call) {
  const CollectivePlan& plan = op.team().plan;
  const Tree& tree = op.team().by_place();
  const TypedBuffer& buffer = call.send.first;
  const bool is_root = call.root == op.team().rank();
  const size_t led = tree.groups_led(call.root);
  RankList children;
  tree.add_children(led, call.root, children);
  const Route route{is_root ? MPI_PROC_NULL : tree.parent(led, call.root), children.all()};

  const size_t room = buffer.bytes();
  size_t bytes = room;
  Cursor cursor = buffer.cursor(is_root ? mca::Access::read : mca::Access::write);
  const bool has_pieces = bytes <= plan.max_frame || plan.bcast_method(bytes) == BcastMethod::pieces;
  size_t now = 0;
  uint32_t step = 0;
  for (size_t at = 0;; ++step) {
    const std::byte* piece = nullptr;
    if (is_root) {
      now = has_pieces ? std::min(plan.piece_for(bytes), bytes - at) : 0;
    } else {
      op.expect(route.parent, step);
      co_await op.all_frames();
      bytes = op.frame(0).header;
      piece = op.frame(0).data.data();
      now = op.frame(0).data.size();
    }
    if (led != 0) {
      const Draft draft = co_await op.draft(step, route.children, now);
      is_root ? cursor.read(draft.data, now, draft.stores) : copy_bytes(draft.data, piece, now, draft.stores);
      op.publish(bytes);
    }
    if (!is_root) {
      if (at < room) cursor.write(piece, std::min(now, room - at));
      op.release_frames();
    }
    at += now;
    if (now == 0 || at == bytes) break;
    co_await op.messages();
  }
  if (bytes > room) op.fail(MPI_ERR_TRUNCATE);
  if (now == 0) co_await bcast_by_messages(op, call, route, bytes);
}

}  // namespace sm_ll::coll
