// Decides for each new communicator which of its ranks the lane serves. Both ends of a pair decide alike.
#include "mca/compat/messages.hpp"
#include "pml_sm/lane.hpp"

namespace sm_ll::lane {
namespace {

uint32_t next_generation(uint32_t id, const Endpoint& peer) {
  // The next communicator may give the same rank to another process. This keeps their generations apart.
  constexpr uint32_t kOddSpread = 1237;
  Node& node = the_lane->node;
  std::vector<uint16_t>& shared = the_lane->times_shared[id];
  shared.resize(node.endpoints().size());
  return ++shared[*peer.local_rank] + kOddSpread * (*peer.local_rank + *node.self().local_rank);
}

void add_context(ompi_communicator_t& communicator) {
  const uint32_t id = mca::context_id(communicator);
  const auto size = static_cast<uint32_t>(ompi_group_size(communicator.c_remote_group));
  auto routes = std::make_unique<Route[]>(size);
  std::vector<Route*> local;
  local.reserve(std::min<size_t>(size, the_lane->node.endpoints().size()));
  for (uint32_t rank = 0; rank < size; ++rank) {
    Endpoint* peer =
        the_lane->runtime.local_endpoint(mca::name_in(communicator.c_remote_group, static_cast<int>(rank)));
    if (peer == nullptr) {
      the_lane->runtime.note_other_transports();
    } else if (mca::has_common_context_id(communicator)) {
      local.emplace_back(&routes[rank])->peer = peer;
    }
  }

  const std::lock_guard guard(the_lane->node.lock());
  for (Route* route : local) route->context = id | next_generation(id, *route->peer) << kContextIdBits;
  Context& context = Contexts::find_or_add(id);
  context.reach = local.empty() ? Reach::none : local.size() < size ? Reach::some : Reach::all;
  context.size = size;
  context.communicator = &communicator;
  context.routes = std::move(routes);
}

int add_comm(ompi_communicator_t* communicator) {
  const int error = the_lane->network.pml_add_comm(communicator);
  if (error == OMPI_SUCCESS) mca::guarded([&] { add_context(*communicator); });
  return error;
}

int del_comm(ompi_communicator_t* communicator) {
  mca::guarded([&] {
    const std::lock_guard guard(the_lane->node.lock());
    if (const auto context = Contexts::remove(mca::context_id(*communicator)))
      the_lane->inbox.discard(context->matcher);
  });
  return the_lane->network.pml_del_comm(communicator);
}

}  // namespace

void install_communicators(mca_pml_base_module_t& table) {
  table.pml_add_comm = add_comm;
  table.pml_del_comm = del_comm;
  table.pml_max_contextid = std::min(table.pml_max_contextid, kMaxContextId);
}

}  // namespace sm_ll::lane
