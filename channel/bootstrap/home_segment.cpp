#include "channel/bootstrap/home_segment.hpp"

#include <stdexcept>
#include <thread>

#include "posix/clock.hpp"

namespace sm_ll {
namespace {

bool outnumber_their_cpus(std::span<const ModexRecord> ranks) {
  cpu_set_t all{};
  for (const ModexRecord& rank : ranks) CPU_OR(&all, &all, &rank.cpus);
  return ranks.size() > static_cast<size_t>(CPU_COUNT(&all));
}

PlanInputs inputs_for(std::span<const ModexRecord> ranks, const NodeSettings& settings) {
  const auto count = static_cast<uint32_t>(ranks.size());
  const std::optional<MadeUpNode>& made_up = settings.made_up_node;
  return {.ranks = count,
          .sized_for = made_up ? std::max(count, made_up->cores) : count,
          .is_oversubscribed = made_up ? count > made_up->cores
                                       : settings.is_oversubscribed.value_or(outnumber_their_cpus(ranks)),
          .has_collectives = ranks.front().wants_collectives,
          .processor = made_up ? made_up->processor : this_processor(),
          .fast_boxes = settings.boxes,
          .bytes_per_rank = settings.bytes_per_rank};
}

Plan plan_for(const PlanInputs& inputs, std::span<const ModexRecord> ranks, const NodeSettings& settings) {
  std::vector<Place> places;
  for (const ModexRecord& rank : ranks) {
    const auto index = static_cast<uint32_t>(places.size());
    places.push_back(settings.made_up_node ? MadeUpNode::place_of(index, inputs.ranks)
                                           : Place{rank.socket, rank.numa_node, rank.cache});
  }
  return Plan(inputs, std::move(places));
}

std::span<std::byte> share_of(const SegmentView& view, uint32_t rank) {
  return {view.at(view.plan().share_at(rank)), view.plan().share_bytes};
}

std::unique_ptr<SegmentView> create(std::span<const ModexRecord> ranks, const NodeSettings& settings,
                                    Handoff& handoff, Counters& counters) {
  const Plan plan = plan_for(inputs_for(ranks, settings), ranks, settings);
  auto view = std::make_unique<SegmentView>(Segment::create(plan.total_bytes()), plan, 0, counters);
  // A peer may write to a mailbox before its owner has come this far.
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    if (settings.place) settings.place(share_of(*view, rank), ranks[rank].numa_node);
    view->segment().reserve(share_of(*view, rank).first(kMailboxBytes));
  }
  for (uint32_t rank = 1; rank < ranks.size(); ++rank) {
    const Invitation invitation{ranks.front(), ranks[rank].token, plan.inputs, rank, 1};
    while (!handoff.send(invitation, view->segment().file())) std::this_thread::sleep_for(1ms);
  }
  return view;
}

std::unique_ptr<SegmentView> accept(std::span<const ModexRecord> ranks, uint32_t self,
                                    const NodeSettings& settings, Handoff& handoff, Counters& counters) {
  std::optional<ReceivedInvitation> received;
  while (!received || received->invitation.is_home == 0) received = handoff.receive(-1);
  const Invitation& invitation = received->invitation;
  if (invitation.inputs.ranks != ranks.size() || invitation.rank != self)
    throw std::runtime_error("the ranks of this node disagree on who is on it");
  const Plan plan = plan_for(invitation.inputs, ranks, settings);
  return std::make_unique<SegmentView>(Segment(std::move(received->segment), plan.total_bytes()), plan, self,
                                       counters);
}

}  // namespace

std::unique_ptr<SegmentView> open_home_segment(std::span<const ModexRecord> ranks, uint32_t self,
                                               const NodeSettings& settings, Handoff& handoff,
                                               Counters& counters) {
  std::unique_ptr<SegmentView> view = self == 0 ? create(ranks, settings, handoff, counters)
                                                : accept(ranks, self, settings, handoff, counters);
  handoff.stop_using_folder();
  view->segment().reserve(share_of(*view, self));
  return view;
}

}  // namespace sm_ll
