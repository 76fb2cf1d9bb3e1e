#include "coll_sm/roster.hpp"

#include <numeric>

#include "mca/compat/communicator.hpp"
#include "mca/compat/node_id.hpp"

namespace sm_ll::coll {

Directory::Directory(mca::Runtime& runtime) : runtime_(runtime) {
  for (const Place& place : runtime.node.plan().places) places_.push_back({0, place.socket, place.cache});
}

Roster Directory::roster_of(ompi_communicator_t& communicator) {
  ompi_group_t* group = communicator.c_remote_group;
  const auto size = static_cast<size_t>(ompi_group_size(group));
  Roster roster{.rank = ompi_comm_rank(&communicator),
                .node_leaders = std::vector<int>(size),
                .local_ranks = std::vector<LocalRank>(size, kNotLocal),
                .places = places_,
                .is_oversubscribed = runtime_.node.is_oversubscribed(),
                .max_tag = mca_pml.pml_max_tag};
  if (OMPI_COMM_IS_INTER(&communicator)) return roster;

  for (int rank = 0; LocalRank& local : roster.local_ranks) {
    if (const Endpoint* endpoint = runtime_.local_endpoint(mca::name_in(group, rank++)))
      local = static_cast<LocalRank>(*endpoint->local_rank);
  }
  if (!std::ranges::contains(roster.local_ranks, kNotLocal)) {
    roster.has_unexpected_limit = runtime_.has_lane && mca::has_common_context_id(communicator);
  } else if (!find_node_leaders(group, roster.node_leaders)) {
    std::iota(roster.node_leaders.begin(), roster.node_leaders.end(), 0);
  }
  return roster;
}

// All ranks fail alike: if they are of several jobs, or the launcher does not tell.
bool Directory::find_node_leaders(ompi_group_t* group, std::vector<int>& leaders) {
  const std::lock_guard guard(mutex_);
  std::unordered_map<uint32_t, int> leader_of_node;
  for (int rank = 0; int& leader : leaders) {
    const opal_process_name_t name = mca::name_in(group, rank);
    if (name.jobid != runtime_.node.record().job) return false;
    if (node_ids_.size() <= name.vpid) node_ids_.resize(name.vpid + 1);
    std::optional<uint32_t>& id = node_ids_[name.vpid];
    if (!id) id = mca::node_id_of(name);
    if (!id) return false;
    leader = leader_of_node.try_emplace(*id, rank++).first->second;
  }
  return true;
}

}  // namespace sm_ll::coll
