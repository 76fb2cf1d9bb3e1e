#include "coll_sm/request.hpp"

#include "coll_sm/engine.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/request.hpp"

namespace sm_ll::coll {
namespace {

int start_all(size_t count, ompi_request_t** requests) {
  mca::guarded([&] {
    for (ompi_request_t* base : std::span(requests, count)) {
      // MPI_Startall passes on the requests for MPI_PROC_NULL that lie between others.
      if (base == nullptr || base->req_start != start_all) continue;
      auto& request = static_cast<Request&>(*base);
      ++request.id.number;
      Engine::get().start(request);
    }
  });
  return OMPI_SUCCESS;
}

int free_request(ompi_request_t** handle) {
  if (!REQUEST_COMPLETE(*handle)) return MPI_ERR_REQUEST;
  mca::guarded([&] { Engine::get().recycle(static_cast<Request&>(**handle)); });
  *handle = MPI_REQUEST_NULL;
  return OMPI_SUCCESS;
}

int cancel(ompi_request_t* /*request*/, int /*complete*/) { return MPI_ERR_REQUEST; }

template <class T>
void keep_array(const T*& array, ptrdiff_t length, std::vector<T>& copy) {
  if (array == nullptr) return;
  copy.assign(array, array + length);
  array = copy.data();
}

}  // namespace

Request::Request() : BindingsRequest{} {
  ompi_request_t* base = this;
  OBJ_CONSTRUCT(base, ompi_request_t);
  req_start = start_all;
  req_cancel = cancel;
}

void Request::set_up(Queue& its_queue, const Work& its_work, bool is_persistent) {
  OMPI_REQUEST_INIT(this, is_persistent);
  bindings_part = {};
  req_type = OMPI_REQUEST_COLL;
  req_free = free_request;
  req_status = {MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, 0, 0};
  queue = &its_queue;
  req_mpi_object.comm = queue->team.communicator;
  OBJ_RETAIN(req_mpi_object.comm);
  work = its_work;
  keep(work.call.send, arrays_[0]);
  keep(work.call.receive, arrays_[1]);
  if (work.call.operation != nullptr) {
    references_.push_back(reinterpret_cast<opal_object_t*>(work.call.operation));
    OBJ_RETAIN(references_.back());
  }
}

void Request::keep(Blocks& blocks, Arrays& arrays) {
  keep(blocks.first.type);
  if (blocks.counts == nullptr) return;
  keep_array(blocks.counts, blocks.blocks, arrays.counts);
  keep_array(blocks.displacements, blocks.blocks, arrays.displacements);
  keep_array(blocks.wide_displacements, blocks.blocks, arrays.wide_displacements);
  keep_array(blocks.types, blocks.blocks, arrays.types);
  for (int index = 0; blocks.types != nullptr && index < blocks.blocks; ++index) {
    if (blocks.counts[index] != 0) keep(blocks.types[index]);
  }
}

void Request::keep(ompi_datatype_t* type) {
  if (ompi_datatype_is_predefined(type) != 0) return;
  references_.push_back(&type->super.super);
  OBJ_RETAIN(type);
}

void Request::release_references() {
  OMPI_REQUEST_FINI(this);
  for (opal_object_t* object : references_) OBJ_RELEASE(object);
  references_.clear();
  OBJ_RELEASE(req_mpi_object.comm);
}

void Request::activate() {
  req_complete = REQUEST_PENDING;
  req_state = OMPI_REQUEST_ACTIVE;
}

void Request::complete() {
  req_status.MPI_ERROR = work.algorithm != nullptr ? operation.error() : MPI_SUCCESS;
  // Open MPI 4.1 ends the job for a collective's error, but gives a message's to the communicator's handler.
  req_type = req_status.MPI_ERROR == MPI_SUCCESS ? OMPI_REQUEST_COLL : OMPI_REQUEST_PML;
  mca::complete(*this);
}

}  // namespace sm_ll::coll
