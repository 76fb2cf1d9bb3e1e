#include "pml_sm/request.hpp"

#include "mca/compat/messages.hpp"
#include "mca/compat/request.hpp"
#include "mca/runtime/datatype_release.hpp"

namespace sm_ll::lane {

Request::Request() : ompi_request_t{} {
  ompi_request_t* base = this;
  OBJ_CONSTRUCT(base, ompi_request_t);
  req_type = OMPI_REQUEST_PML;
  req_start = start_all;
  req_free = on_free;
  req_cancel = on_cancel;
}

Awaited Request::awaited_by(const ompi_request_t& request) {
  if (!is_ours(request)) return Awaited::unknown;
  const Call& arguments = static_cast<const Request&>(request).call_;
  return arguments.context().awaited(arguments.rank);
}

void Request::set_up(const Call& arguments, bool is_persistent) {
  call_ = arguments;
  is_freed_ = false;
  OMPI_REQUEST_INIT(this, is_persistent);
  req_status = {MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, 0, 0};
  req_mpi_object.comm = call_.communicator;
  OBJ_RETAIN(call_.communicator);
  OMPI_DATATYPE_RETAIN(call_.buffer.type);
}

void Request::activate() {
  is_busy_ = true;
  req_complete = REQUEST_PENDING;
  req_state = OMPI_REQUEST_ACTIVE;
}

void Request::finish() {
  // A callback, or the last release of a communicator, may come back into the lane.
  if (req_complete_cb != nullptr || is_freed_) return the_lane->node.defer(*this);
  is_busy_ = false;
  mca::complete(*this);
}

template <class ReleaseType>
void Request::release(std::unique_lock<Lock>& guard, ReleaseType release_type) {
  ompi_communicator_t* communicator = call_.communicator;
  ompi_datatype_t* type = call_.buffer.type;
  OMPI_REQUEST_FINI(this);
  recycle();
  guard.unlock();
  release_type(type);
  OBJ_RELEASE(communicator);
}

void Request::call() {
  std::unique_lock guard(the_lane->node.lock());
  is_busy_ = false;
  if (is_freed_) return release(guard, mca::release_quietly);
  guard.unlock();
  mca::complete(*this);
}

int Request::start_all(size_t count, ompi_request_t** requests) {
  return mca::start_each({requests, count}, on_free, [](ompi_request_t& own) {
    return mca::guarded([&] { return static_cast<Request&>(own).start(); });
  });
}

[[gnu::flatten]] int Request::on_free(ompi_request_t** handle) {
  auto& request = static_cast<Request&>(*std::exchange(*handle, MPI_REQUEST_NULL));
  mca::guarded([&] {
    std::unique_lock guard(the_lane->node.lock());
    request.is_freed_ = true;
    if (!request.is_busy_) request.release(guard, [](ompi_datatype_t* type) { OMPI_DATATYPE_RELEASE(type); });
  });
  return OMPI_SUCCESS;
}

int Request::on_cancel(ompi_request_t* request, int) {
  mca::guarded([&] { static_cast<Request*>(request)->cancel(); });
  return OMPI_SUCCESS;
}

}  // namespace sm_ll::lane
