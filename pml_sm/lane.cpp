#include "pml_sm/lane.hpp"

#include "mca/compat/instance.hpp"
#include "mca/runtime/datatype_release.hpp"
#include "pml_sm/descriptions.hpp"
#include "pml_sm/network_calls.hpp"
#include "pml_sm/request.hpp"

namespace sm_ll::lane {
namespace {

// For ob1, whose blocking calls spin and are no cheaper than a request and our wait, which naps. And for cm,
// whose blocking sends never call opal_progress, and so would stall the node and every held receive.
int send_and_nap(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                 mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator) {
  ompi_request_t* request = nullptr;
  const int error = the_lane->network.pml_isend(buffer, count, type, rank, tag, mode, communicator, &request);
  return error != OMPI_SUCCESS ? error : finish_blocking(request, MPI_STATUS_IGNORE);
}

int receive_and_nap(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                    ompi_communicator_t* communicator, ompi_status_public_t* status) {
  ompi_request_t* request = nullptr;
  const int error = the_lane->network.pml_irecv(buffer, count, type, rank, tag, communicator, &request);
  return error != OMPI_SUCCESS ? error : finish_blocking(request, status);
}

int progress() {
  Lane& lane = *the_lane;
  if (Contexts::has_strays()) [[unlikely]] {
    const std::lock_guard guard(lane.node.lock());
    lane.inbox.discard(Contexts::take_strays());
  }
  const int moved = lane.remote.progress();
  if (!lane.remote.is_serving()) mca::finish_datatype_releases();  // A callback might wait for a receive.
  return moved;
}

}  // namespace

void install_lane(mca::Runtime& runtime, UnexpectedLimitSettings limit) {
  Contexts::clear();  // Of an earlier session.
  Contexts::find_or_add(0);
  delete std::exchange(the_lane, new Lane(runtime, mca_pml, limit));
  if (mca::selected_pml() != "ucx") {
    the_lane->network.pml_send = send_and_nap;
    the_lane->network.pml_recv = receive_and_nap;
  }
  runtime.has_lane = true;
  runtime.progress_lane = progress;
  runtime.informant->describe_unmatched = describe_unmatched;
  install_communicators(mca_pml);
  install_sends(mca_pml);
  install_receives(mca_pml);
  if (mca::selected_pml() != "ob1") install_network_calls(mca_pml);
  install_probes(mca_pml);
  mca_pml.pml_start = Request::start_all;
  install_waits(ompi_request_functions);
}

}  // namespace sm_ll::lane
