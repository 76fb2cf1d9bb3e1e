// The PML's probe calls.
#include "mca/compat/messages.hpp"
#include "pml_sm/descriptions.hpp"
#include "pml_sm/probe.hpp"

namespace sm_ll::lane {
namespace {

bool look_in_lane(Context& context, const Probe& probe) {
  std::unique_lock guard(the_lane->node.lock());
  auto& unexpected = context.matcher.for_tag(probe.wanted.tag()).unexpected;
  Unexpected* found = unexpected.find(probe.wanted);
  if (found == nullptr) return false;
  describe(probe.status, found->pattern, found->bytes);
  if (probe.handle == nullptr) return true;

  unexpected.remove(*found);
  guard.unlock();
  ompi_message_t* message = *probe.handle = ompi_message_alloc();
  if (message == nullptr) throw std::bad_alloc();
  OBJ_RETAIN(probe.communicator);
  message->comm = probe.communicator;
  message->req_ptr = found;
  message->peer = found->pattern.source();
  message->count = found->bytes;
  return true;
}

// True also for an error.
bool look(Context& context, const Probe& probe, int& error) {
  RemoteReceives& remote = the_lane->remote;
  const auto look_in_network = [&] { return remote.probe(context, probe, error) || error != OMPI_SUCCESS; };
  const Reach reach = context.reach_of(probe.wanted.source());
  if (reach != Reach::some) return reach == Reach::all ? look_in_lane(context, probe) : look_in_network();

  bool is_remote = remote.is_networks_turn(context) && look_in_network();
  if (!is_remote && !look_in_lane(context, probe)) {
    if (!look_in_network()) return false;
    is_remote = true;
  }
  remote.note_wildcard_probe(context, is_remote, probe.handle != nullptr);
  return true;
}

int test(const Probe& probe, int* found) {
  return mca::guarded([&] {
    Context& context = context_of(probe.communicator);
    int error = OMPI_SUCCESS;
    bool is_found = look(context, probe, error);
    // The network's PML may have made progress only of its own, or while the held receives could not be
    // served.
    if (!is_found) {
      opal_progress();
      if (context.reach_of(probe.wanted.source()) != Reach::none) is_found = look(context, probe, error);
    }
    if (!is_found && probe.handle != nullptr) *probe.handle = MPI_MESSAGE_NULL;
    *found = is_found ? 1 : 0;
    return error;
  });
}

int wait(const Probe& probe) {
  return mca::guarded([&] {
    const KeepAlive keep_alive(probe.communicator);
    Context& context = context_of(probe.communicator);
    int error = OMPI_SUCCESS;
    the_lane->waiter.wait_until(
        context.awaited(probe.wanted.source()), [&] { return look(context, probe, error); },
        [&] {
          return subject_of(WaitSubject::Kind::receive, probe.communicator, probe.wanted.source(),
                            probe.wanted.tag());
        });
    return error;
  });
}

}  // namespace

void install_probes(mca_pml_base_module_t& table) {
  using Communicator = ompi_communicator_t*;
  using Status = ompi_status_public_t*;
  table.pml_iprobe = [](int rank, int tag, Communicator communicator, int* found, Status status) {
    return test({{rank, tag}, communicator, nullptr, status}, found);
  };
  table.pml_probe = [](int rank, int tag, Communicator communicator, Status status) {
    return wait({{rank, tag}, communicator, nullptr, status});
  };
  table.pml_improbe = [](int rank, int tag, Communicator communicator, int* found, ompi_message_t** handle,
                         Status status) { return test({{rank, tag}, communicator, handle, status}, found); };
  table.pml_mprobe = [](int rank, int tag, Communicator communicator, ompi_message_t** handle,
                        Status status) { return wait({{rank, tag}, communicator, handle, status}); };
}

}  // namespace sm_ll::lane
