#include "coll_sm/team.hpp"

#include <algorithm>
#include <bit>

namespace sm_ll::coll {
namespace {

CollectivePlan plan_for(const Roster& roster, size_t max_body) {
  const bool is_on_one_node = !std::ranges::contains(roster.local_ranks, kNotLocal);
  return plan_collectives({roster.local_ranks.size(), is_on_one_node, roster.is_oversubscribed, max_body});
}

}  // namespace

// Our tags lie halfway down the negative ones, which Open MPI's own count down from -7.
Team::Team(ompi_communicator_t* its_communicator, CallMode mode, Roster roster, CollectiveBuffer& its_buffer,
           Pacer& its_pacer)
    : communicator(its_communicator),
      buffer(its_buffer),
      pacer(its_pacer),
      plan(plan_for(roster, buffer.max_body())),
      key(buffer.new_key()),
      mode_(mode),
      first_tag_(-static_cast<int>(std::bit_floor(static_cast<unsigned>(roster.max_tag)) / 2)),
      tag_mask_(static_cast<uint64_t>(-first_tag_) / 16 - 1),
      roster_(std::move(roster)),
      edges_(buffer.local_ranks()) {}

std::vector<Domains> Team::nodes() const {
  std::vector<Domains> domains;
  domains.reserve(plan.shape.ranks);
  for (const int leader : roster_.node_leaders) domains.push_back({leader, 0, 0});
  return domains;
}

const Tree& Team::build_by_place() {
  std::vector<Domains> domains = nodes();
  for (size_t other = 0; other < domains.size() && !plan.shape.is_oversubscribed; ++other) {
    if (domains[other][0] != node_leader(rank()) || roster_.local_ranks[other] == kNotLocal) continue;
    const Domains& place = roster_.places[roster_.local_ranks[other]];
    domains[other] = {domains[other][0], place[1], place[2]};
  }
  return by_place_.emplace(std::move(domains), rank(), plan.group_width);
}

const Tree& Team::build_by_node() { return by_node_.emplace(nodes(), rank(), plan.group_width); }

const Tree& Team::by_rank() {
  if (by_node().keeps_rank_order()) return by_node();
  if (!by_rank_)
    by_rank_.emplace(std::vector<Domains>(plan.shape.ranks), rank(), CollectivePlan::kWidthBetweenNodes);
  return *by_rank_;
}

CallId Team::next_persistent_call(uint64_t tag_index) {
  CallId id = call_id(tag_index, CallMode::persistent);
  id.number = ++persistent_calls_ * 0xc2b2ae3d27d4eb4f;  // Far from all other numbers.
  return id;
}

CallId Team::next_call_apart() {
  CallId id = call_id(++calls_apart_, CallMode::apart);
  id.number += (uint64_t{1} << 63) + kCollectiveSlots / 2;
  return id;
}

const std::shared_ptr<PacedEdge>& Team::paced_edge(int peer) {
  std::shared_ptr<PacedEdge>& paced = paced_edges_[peer];
  if (!paced) paced = std::make_shared<PacedEdge>();
  return paced;
}

}  // namespace sm_ll::coll
