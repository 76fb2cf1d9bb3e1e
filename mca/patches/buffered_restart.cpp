#include "mca/patches/buffered_restart.hpp"

#include <atomic>
#include <functional>
#include <span>
#include <utility>

#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/request.hpp"
#include "ompi/mca/pml/base/pml_base_request.h"

namespace sm_ll::mca {
namespace {

mca_pml_base_module_isend_init_fn_t stock_isend_init = nullptr;

// Under fault tolerance, Open MPI reads the peer and the tag of every message's request.
class BufferedSend final : public mca_pml_base_request_t {
 public:
  using Maker = std::function<int(ompi_request_t**)>;

  BufferedSend(ompi_datatype_t* type, int rank, int tag, ompi_communicator_t* communicator, Maker make)
      : mca_pml_base_request_t{}, make_(std::move(make)) {
    OBJ_CONSTRUCT(&req_ompi, ompi_request_t);
    OMPI_REQUEST_INIT(&req_ompi, true);
    req_ompi.req_type = OMPI_REQUEST_PML;
    req_ompi.req_start = start_all;
    req_ompi.req_free = on_free;
    req_ompi.req_cancel = on_cancel;
    req_ompi.req_mpi_object.comm = req_comm = communicator;
    req_type = MCA_PML_REQUEST_SEND;
    req_datatype = type;
    req_peer = rank;
    req_tag = tag;
    OBJ_RETAIN(req_comm);
    OMPI_DATATYPE_RETAIN(req_datatype);
  }
  BufferedSend(const BufferedSend&) = delete;
  BufferedSend& operator=(const BufferedSend&) = delete;
  ~BufferedSend() {
    OMPI_REQUEST_FINI(&req_ompi);
    OMPI_DATATYPE_RELEASE(req_datatype);
    OBJ_RELEASE(req_comm);
  }

 private:
  static BufferedSend& of(ompi_request_t& request) {
    return static_cast<BufferedSend&>(reinterpret_cast<mca_pml_base_request_t&>(request));
  }

  static int start_all(size_t count, ompi_request_t** requests) {
    return start_each(std::span(requests, count), on_free,
                      [](ompi_request_t& own) { return of(own).start(); });
  }

  static int on_free(ompi_request_t** handle) {
    auto& self = of(*std::exchange(*handle, MPI_REQUEST_NULL));
    self.free_last();
    self.release();
    return OMPI_SUCCESS;
  }

  // That is how fault tolerance ends a send to a dead rank. No other send can be cancelled.
  static int on_cancel(ompi_request_t* request, int /*flag*/) {
    if (!is_complete(*request) && !is_inactive(*request)) check_for_dead_peer(*of(*request).last_);
    return OMPI_SUCCESS;
  }

  static int on_sent(ompi_request_t* sent) {
    auto& self = *static_cast<BufferedSend*>(sent->req_complete_cb_data);
    self.req_ompi.req_status = sent->req_status;
    sent->req_complete = REQUEST_COMPLETED;  // First: once we are complete, another thread may free it.
    complete(self.req_ompi);
    self.release();
    return 1;  // Open MPI is not to touch it again.
  }

  int start() {
    free_last();
    req_ompi.req_status = {};
    req_ompi.req_complete = REQUEST_PENDING;
    req_ompi.req_state = OMPI_REQUEST_ACTIVE;
    int error = make_(&last_);
    if (error == OMPI_SUCCESS) {
      ++owners_;
      last_->req_complete_cb = on_sent;
      last_->req_complete_cb_data = this;
      error = last_->req_start(1, &last_);
      if (error == OMPI_SUCCESS || last_->req_complete_cb == nullptr) return error;
      last_->req_complete_cb = nullptr;
      --owners_;
    }
    req_ompi.req_status.MPI_ERROR = error;  // MPI_Startall drops an error that we return.
    complete(req_ompi);
    return error;
  }

  void free_last() {
    if (ompi_request_t* last = std::exchange(last_, nullptr)) ompi_request_free(&last);
  }

  void release() {
    if (--owners_ == 0) delete this;
  }

  Maker make_;
  ompi_request_t* last_ = nullptr;
  std::atomic<int> owners_ = 1;  // The user's handle, and a send that is under way.
};

int isend_init(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
               mca_pml_base_send_mode_t mode, ompi_communicator_t* communicator, ompi_request_t** handle) {
  const auto make = [=](ompi_request_t** made) {
    return stock_isend_init(buffer, count, type, rank, tag, mode, communicator, made);
  };
  if (mode != MCA_PML_BASE_SEND_BUFFERED) return make(handle);
  *handle = guarded([&] { return &(new BufferedSend(type, rank, tag, communicator, make))->req_ompi; });
  return OMPI_SUCCESS;
}

}  // namespace

void mend_buffered_restarts() {
  if (selected_pml() == "ob1" || selected_pml() == "cm")
    stock_isend_init = std::exchange(mca_pml.pml_isend_init, isend_init);
}

}  // namespace sm_ll::mca
