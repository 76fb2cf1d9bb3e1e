// One piece of data on its way up a tree and, for a result on every rank, down again.
#pragma once

#include "coll_sm/agreement.hpp"

namespace sm_ll::coll {

struct Ascent {
  const Tree& tree;
  int root;
  uint32_t step = 0;  // And the next one.
  // For a rooted call: the children that go on whether we agree or not.
  RankList* with_more = nullptr;
  RankList* awaiting_consent = nullptr;
};

// The merger has
//   bytes(places)        the size of what stands for these ranks,
//   partial(places)      that data, once this rank has it,
//   merge(group, op)     which takes a frame of each other member, and
//   take(data)           for the result, if it comes from above.
template <class Merger>
Task converge(Operation& op, const Ascent& ascent, Agreement& agreement, Merger& merger) {
  const Tree& tree = ascent.tree;
  const int root = ascent.root;
  const std::span<const Group> groups = tree.groups();
  size_t led = tree.groups_led(root);
  // The members of a small top group exchange their parts, which saves the step back from its leader.
  const bool exchanges = root == kEveryRank && led + 1 >= groups.size() &&
                         groups.back().members() <= op.team().plan.max_exchange;
  if (exchanges) led = groups.size() - 1;
  const auto agreed_bytes = [&](Range places) { return agreement.holds() ? merger.bytes(places) : 0; };

  RankList ranks;
  for (size_t level = 0; level < groups.size() && level <= led; ++level) {
    const Group& group = groups[level];
    const bool only_reports = level == led && !exchanges;
    ranks.clear();
    only_reports ? ranks.add(tree.parent(led, root)) : tree.add_other_members(group, root, ranks);
    if (level == led) {
      const Range own = group.member(group.own_member);
      const Draft draft = co_await op.draft(ascent.step, ranks.all(), agreed_bytes(own));
      copy_bytes(draft.data, merger.partial(own), agreed_bytes(own), draft.stores);
      op.publish(agreement.header());
      if (only_reports) break;
    }
    for (const int rank : ranks.all()) op.expect(rank, ascent.step);
    co_await op.all_frames();
    for (size_t index = 0; index + 1 < group.members(); ++index) {
      const Frame& frame = op.frame(index);
      agreement.check(frame, merger.bytes(group.member(index + (index < group.own_member ? 0 : 1))));
      if (ascent.with_more == nullptr) continue;
      if ((frame.header & Agreement::kHasMore) != 0) ascent.with_more->add(frame.writer);
      if ((frame.header & Agreement::kAwaitsConsent) != 0) ascent.awaiting_consent->add(frame.writer);
    }
    if (agreement.holds()) merger.merge(group, op);
    op.release_frames();
  }
  if (root != kEveryRank) co_return;

  const Range all{0, tree.size()};
  const bool has_parent = !exchanges && led < groups.size();
  const std::byte* result = nullptr;
  if (has_parent) {
    op.expect(tree.parent(led, root), ascent.step + 1);
    co_await op.all_frames();
    agreement.check(op.frame(0), merger.bytes(all));
    result = op.frame(0).data.data();
  }
  if (led != 0) {
    ranks.clear();
    tree.add_children(led, root, ranks);
    const Draft draft = co_await op.draft(ascent.step + 1, ranks.all(), agreed_bytes(all));
    copy_bytes(draft.data, has_parent ? result : merger.partial(all), agreed_bytes(all), draft.stores);
    op.publish(agreement.header());
  }
  if (has_parent && agreement.holds()) merger.take(result);
  op.release_frames();
}

// The same steps, which carry only the agreement.
Task agree(Operation& op, const Ascent& ascent, Agreement& agreement);

}  // namespace sm_ll::coll
