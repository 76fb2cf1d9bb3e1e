// The PML's probe calls. A null message handle means a plain probe, which leaves the message queued.
#include "mca/compat/messages.hpp"
#include "pml_sm/lane.hpp"

namespace sm_ll::lane {
namespace {

struct Probe {
  Pattern wanted;
  ompi_communicator_t* communicator;
  ompi_message_t** handle;
  ompi_status_public_t* status;

  bool look_in_lane() const {
    std::unique_lock guard(the_lane->node.lock());
    auto& unexpected = context_of(communicator).matcher.for_tag(wanted.tag()).unexpected;
    Unexpected* found = unexpected.find(wanted);
    if (found == nullptr) return false;
    describe(status, found->pattern, found->bytes);
    if (handle == nullptr) return true;

    unexpected.remove(*found);
    guard.unlock();
    ompi_message_t* message = *handle = ompi_message_alloc();
    if (message == nullptr) throw std::bad_alloc();
    OBJ_RETAIN(communicator);
    message->comm = communicator;
    message->req_ptr = found;
    message->peer = found->pattern.source();
    message->count = found->bytes;
    return true;
  }

  // ob1 makes progress when it finds nothing.
  bool look_in_ob1(int& error) const {
    const mca_pml_base_module_t& ob1 = the_lane->ob1;
    int found = 0;
    error = handle == nullptr
                ? ob1.pml_iprobe(wanted.source(), wanted.tag(), communicator, &found, status)
                : ob1.pml_improbe(wanted.source(), wanted.tag(), communicator, &found, handle, status);
    return found != 0 || error != OMPI_SUCCESS;
  }

  Reach reach() const { return context_of(communicator).reach_of(wanted.source()); }

  bool look(int& error) const {
    return (reach() != Reach::none && look_in_lane()) || (reach() != Reach::all && look_in_ob1(error));
  }

  int test(int* found) const {
    return mca::guarded([&] {
      int error = OMPI_SUCCESS;
      bool is_found = look(error);
      if (!is_found && reach() == Reach::all) {
        opal_progress();
        is_found = look_in_lane();
      }
      if (!is_found && handle != nullptr) *handle = MPI_MESSAGE_NULL;
      *found = is_found ? 1 : 0;
      return error;
    });
  }

  int wait() const {
    return mca::guarded([&] {
      const KeepAlive keep_alive(communicator);
      int error = OMPI_SUCCESS;
      the_lane->waiter.wait_until(context_of(communicator).awaited(wanted.source()),
                                  [&] { return look(error); });
      return error;
    });
  }
};

}  // namespace

void install_probes(mca_pml_base_module_t& table) {
  using Communicator = ompi_communicator_t*;
  using Status = ompi_status_public_t*;
  table.pml_iprobe = [](int rank, int tag, Communicator communicator, int* found, Status status) {
    return Probe{{rank, tag}, communicator, nullptr, status}.test(found);
  };
  table.pml_probe = [](int rank, int tag, Communicator communicator, Status status) {
    return Probe{{rank, tag}, communicator, nullptr, status}.wait();
  };
  table.pml_improbe = [](int rank, int tag, Communicator communicator, int* found, ompi_message_t** handle,
                         Status status) {
    return Probe{{rank, tag}, communicator, handle, status}.test(found);
  };
  table.pml_mprobe = [](int rank, int tag, Communicator communicator, ompi_message_t** handle,
                        Status status) {
    return Probe{{rank, tag}, communicator, handle, status}.wait();
  };
}

}  // namespace sm_ll::lane
