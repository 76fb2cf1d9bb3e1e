// Decides for each new communicator which of its ranks the lane serves. Both ends of a pair decide alike.
#include <algorithm>

#include "mca/compat/messages.hpp"
#include "pml_sm/lane.hpp"

namespace sm_ll::lane {
namespace {

std::vector<Endpoint*> members_in(ompi_group_t* group) {
  std::vector<Endpoint*> peers(static_cast<size_t>(ompi_group_size(group)));
  for (int rank = 0; Endpoint * &peer : peers)
    peer = the_lane->runtime.local_endpoint(mca::name_in(group, rank++));
  return peers;
}

bool has_others(const std::vector<Endpoint*>& peers) { return std::ranges::count(peers, nullptr) != 0; }

// A wildcard receive on a mixed communicator needs its shadow in ob1 cancelled, and ob1's cancel races with
// its matching in another thread.
bool may_use_lane(const ompi_communicator_t& communicator, const std::vector<Endpoint*>& remote_group) {
  if (!mca::has_common_context_id(communicator)) return false;
  const bool has_threads = std::ranges::any_of(the_lane->node.endpoints(),
                                               [](const Endpoint& peer) { return peer.record.has_threads; });
  return !has_threads || (!has_others(remote_group) && !has_others(members_in(communicator.c_local_group)));
}

int add_comm(ompi_communicator_t* communicator) {
  if (const int error = the_lane->ob1.pml_add_comm(communicator); error != OMPI_SUCCESS) return error;
  mca::guarded([&] {
    std::vector<Endpoint*> peers = members_in(communicator->c_remote_group);
    if (!may_use_lane(*communicator, peers)) std::ranges::fill(peers, nullptr);
    const bool has_members = std::ranges::any_of(peers, [](const Endpoint* peer) { return peer != nullptr; });

    const std::lock_guard guard(the_lane->node.lock());
    Context& context = Contexts::find_or_add(mca::context_id(*communicator));
    context.reach = !has_members ? Reach::none : has_others(peers) ? Reach::some : Reach::all;
    context.peers = std::move(peers);
  });
  return OMPI_SUCCESS;
}

int del_comm(ompi_communicator_t* communicator) {
  mca::guarded([&] {
    const std::lock_guard guard(the_lane->node.lock());
    if (const auto context = Contexts::remove(mca::context_id(*communicator)))
      the_lane->inbox.discard(context->matcher);
  });
  return the_lane->ob1.pml_del_comm(communicator);
}

}  // namespace

void install_communicators(mca_pml_base_module_t& table) {
  table.pml_add_comm = add_comm;
  table.pml_del_comm = del_comm;
}

}  // namespace sm_ll::lane
