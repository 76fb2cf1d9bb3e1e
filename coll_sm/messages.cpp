#include "coll_sm/messages.hpp"

#include "mca/compat/request.hpp"

namespace sm_ll::coll {
namespace {

constexpr int kTag = -5;  // Open MPI's own collectives begin at -7.

}  // namespace

void Messages::start_send(const mca::TypedBuffer& buffer, int rank, mca_pml_base_send_mode_t mode) {
  ompi_request_t* request = nullptr;
  check(
      MCA_PML_CALL(isend(buffer.base, buffer.count, buffer.type, rank, kTag, mode, communicator_, &request)));
  started_.push_back(request);
}

void Messages::start_receive(const mca::TypedBuffer& buffer, int rank) {
  ompi_request_t* request = nullptr;
  check(MCA_PML_CALL(
      irecv(const_cast<void*>(buffer.base), buffer.count, buffer.type, rank, kTag, communicator_, &request)));
  started_.push_back(request);
}

bool Messages::has_one_from(int rank) const {
  int is_found = 0;
  check(MCA_PML_CALL(iprobe(rank, kTag, communicator_, &is_found, MPI_STATUS_IGNORE)));
  return is_found != 0;
}

void Messages::finish_last() {
  ompi_request_t* request = started_.back();
  started_.pop_back();
  // The lane's wait knows whom it waits for. Open MPI's own would never nap.
  mca::Runtime& runtime = *mca::Runtime::get();
  if (!runtime.has_lane)
    runtime.waiter.wait_until(Awaited::unknown, [&] { return mca::is_complete(*request); });
  check(ompi_request_wait(&request, MPI_STATUS_IGNORE));
}

}  // namespace sm_ll::coll
