// Gather and scatter. On a tree, small blocks travel in bundles that say whose they are. A large block is
// only named there, and goes in a message: straight on the root's node, and through their leader on the
// others.
#include "coll_sm/agreement.hpp"
#include "coll_sm/algorithms.hpp"
#include "coll_sm/direct.hpp"

namespace sm_ll::coll {
namespace {

struct Entry {
  uint64_t rank : 24;
  uint64_t bytes : 40;

  int owner() const { return static_cast<int>(rank); }
};

class Bundles {
 public:
  Bundles(Operation& op, int root) : op_(op), team_(op.team()), root_(root) {}

  bool holds_data(size_t bytes) const { return bytes <= team_.plan.max_bundled; }
  size_t entry_bytes(size_t bytes) const { return sizeof(Entry) + (holds_data(bytes) ? bytes : 0); }

  std::byte* write(std::byte* to, int rank, const TypedBuffer& block) const {
    const Entry entry{static_cast<uint64_t>(rank) % (1 << 24), block.bytes() % (uint64_t{1} << 40)};
    std::memcpy(to, &entry, sizeof(entry));
    if (holds_data(entry.bytes)) pack(block, to + sizeof(entry));
    return to + entry_bytes(entry.bytes);
  }

  // Calls visit(entry, all of its bytes).
  template <class Visit>
  void for_each(std::span<const std::byte> bundle, Visit&& visit) const {
    while (!bundle.empty()) {
      Entry entry;
      std::memcpy(&entry, bundle.data(), sizeof(entry));
      visit(entry, bundle.first(entry_bytes(entry.bytes)));
      bundle = bundle.subspan(entry_bytes(entry.bytes));
    }
  }

  // Who passes this rank's large block to or from the root. It may be the rank itself.
  int relay_of(int rank) const {
    return team_.node_leader(rank) == team_.node_leader(root_) ? rank : team_.node_leader(rank);
  }
  int own_peer() const { return relay_of(team_.rank()) == team_.rank() ? root_ : relay_of(team_.rank()); }
  bool is_ours_to_relay(Entry entry) const {
    return !holds_data(entry.bytes) && entry.owner() != team_.rank() &&
           relay_of(entry.owner()) == team_.rank();
  }

  void take(const Call& call, Entry entry, std::span<const std::byte> all, const TypedBuffer& room,
            int peer) const {
    check_size(op_, call, entry.bytes, room);
    holds_data(entry.bytes) ? unpack(all.subspan(sizeof(entry)), room) : op_.receive(peer, room);
  }

 private:
  Operation& op_;
  Team& team_;
  int root_;
};

// One block at a time, so that a leader needs no room for all of its node's.
Task relay(Operation& op, int writer, int reader, size_t bytes) {
  const Scratch::Buffer block = op.take(bytes);
  op.receive(writer, plain(block.get(), bytes));
  co_await op.messages();
  op.send(reader, plain(block.get(), bytes));
  co_await op.messages();
}

Task gather_on_tree(Operation& op, const Call& call) {
  const Tree& tree = op.team().by_place();
  const int self = op.team().rank();
  const Bundles bundles(op, call.root);
  const TypedBuffer& own = call.send.first;
  const size_t led = tree.groups_led(call.root);
  RankList children;
  tree.add_children(led, call.root, children);
  for (const int child : children.all()) op.expect(child, 0);

  if (self == call.root) {
    copy_own_block(op, call, call.receive.of(self), own);
    for (size_t left = children.all().size(); left > 0; --left) {
      const Frame& frame = co_await op.next_frame();
      bundles.for_each(frame.data, [&](Entry entry, std::span<const std::byte> all) {
        bundles.take(call, entry, all, call.receive.of(entry.owner()), bundles.relay_of(entry.owner()));
      });
    }
    op.release_frames();
    co_return;
  }

  co_await op.all_frames();
  size_t bytes = bundles.entry_bytes(own.bytes());
  for (size_t index = 0; index < children.all().size(); ++index) bytes += op.frame(index).data.size();
  const int parent = tree.parent(led, call.root);
  const Draft draft = co_await op.draft(0, {&parent, 1}, bytes);
  std::byte* to = bundles.write(draft.data, self, own);
  std::vector<Entry> to_relay;
  for (size_t index = 0; index < children.all().size(); ++index) {
    const std::span<const std::byte> bundle = op.frame(index).data;
    to = std::ranges::copy(bundle, to).out;
    if (op.team().node_leader(self) != self) continue;
    bundles.for_each(bundle, [&](Entry entry, std::span<const std::byte> /*all*/) {
      if (bundles.is_ours_to_relay(entry)) to_relay.push_back(entry);
    });
  }
  op.publish(0);
  op.release_frames();
  if (!bundles.holds_data(own.bytes())) op.send(bundles.own_peer(), own);
  for (const Entry entry : to_relay) co_await relay(op, entry.owner(), call.root, entry.bytes);
}

Task scatter_on_tree(Operation& op, const Call& call) {
  const Tree& tree = op.team().by_place();
  const int self = op.team().rank();
  const bool is_root = self == call.root;
  const Bundles bundles(op, call.root);
  const size_t led = tree.groups_led(call.root);
  // Each child has its own step, and on a tree 16 wide its own slot.
  const auto step_of = [](const Group& group, size_t member) {
    return static_cast<uint32_t>(group.height * (CollectivePlan::kMaxGroupWidth + 16) + member);
  };
  std::span<const std::byte> bundle;
  if (!is_root) {
    op.expect(tree.parent(led, call.root), step_of(tree.groups()[led], tree.groups()[led].own_member));
    co_await op.all_frames();
    bundle = op.frame(0).data;
  }

  for (size_t level = led; level-- > 0;) {
    const Group& group = tree.groups()[level];
    for (size_t member = 0; member < group.members(); ++member) {
      if (member == group.own_member) continue;
      const Range places = group.member(member);
      const auto for_its_entries = [&](auto&& from_block, auto&& from_bundle) {
        for (size_t place = places.begin; is_root && place < places.end; ++place)
          from_block(tree.rank_at(place), call.send.of(tree.rank_at(place)));
        bundles.for_each(bundle, [&](Entry entry, std::span<const std::byte> all) {
          if (places.contains(tree.place_of(entry.owner()))) from_bundle(all);
        });
      };
      size_t bytes = 0;
      for_its_entries(
          [&](int /*rank*/, const TypedBuffer& block) { bytes += bundles.entry_bytes(block.bytes()); },
          [&](std::span<const std::byte> all) { bytes += all.size(); });
      const int child = tree.leader(places, call.root);
      const Draft draft = co_await op.draft(step_of(group, member), {&child, 1}, bytes);
      std::byte* to = draft.data;
      for_its_entries([&](int rank, const TypedBuffer& block) { to = bundles.write(to, rank, block); },
                      [&](std::span<const std::byte> all) { to = std::ranges::copy(all, to).out; });
      op.publish(0);
    }
  }

  if (is_root) {
    for (size_t place = 0; place < tree.size(); ++place) {
      const int rank = tree.rank_at(place);
      const TypedBuffer block = call.send.of(rank);
      if (rank != self && !bundles.holds_data(block.bytes())) op.send(bundles.relay_of(rank), block);
    }
    copy_own_block(op, call, call.receive.first, call.send.of(self));
    co_return;
  }
  // A leader's own block comes before those that it relays.
  std::vector<Entry> to_relay;
  bundles.for_each(bundle, [&](Entry entry, std::span<const std::byte> all) {
    if (entry.owner() == self) bundles.take(call, entry, all, call.receive.first, bundles.own_peer());
    if (bundles.is_ours_to_relay(entry)) to_relay.push_back(entry);
  });
  op.release_frames();
  for (const Entry entry : to_relay) co_await relay(op, call.root, entry.owner(), entry.bytes);
}

// In Open MPI's v forms a rank waits only for the root, and on one node that costs little.
bool goes_directly(const Operation& op, const Call& call) {
  const CollectivePlan& plan = op.team().plan;
  return plan.is_flat || (plan.shape.is_on_one_node && call.counts_vary);
}

}  // namespace

Task gather(Operation& op, const Call& call) {
  return goes_directly(op, call) ? exchange_directly(op, call, Pattern::gather) : gather_on_tree(op, call);
}

Task scatter(Operation& op, const Call& call) {
  return goes_directly(op, call) ? exchange_directly(op, call, Pattern::scatter) : scatter_on_tree(op, call);
}

}  // namespace sm_ll::coll
