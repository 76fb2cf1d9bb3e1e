#include "mca/patches/buffered_restart.hpp"

#include <atomic>
#include <functional>
#include <span>
#include <utility>

#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/request.hpp"

namespace sm_ll::mca {
namespace {

mca_pml_base_module_isend_init_fn_t stock_isend_init = nullptr;

class BufferedSend final : public ompi_request_t {
 public:
  using Maker = std::function<int(ompi_request_t**)>;

  BufferedSend(ompi_datatype_t* type, ompi_communicator_t* communicator, Maker make)
      : ompi_request_t{}, type_(type), make_(std::move(make)) {
    ompi_request_t* base = this;
    OBJ_CONSTRUCT(base, ompi_request_t);
    OMPI_REQUEST_INIT(base, true);
    req_type = OMPI_REQUEST_PML;
    req_start = start_all;
    req_free = on_free;
    req_mpi_object.comm = communicator;
    OBJ_RETAIN(communicator);
    OMPI_DATATYPE_RETAIN(type_);
  }
  BufferedSend(const BufferedSend&) = delete;
  BufferedSend& operator=(const BufferedSend&) = delete;
  ~BufferedSend() {
    OMPI_REQUEST_FINI(this);
    OMPI_DATATYPE_RELEASE(type_);
    OBJ_RELEASE(req_mpi_object.comm);
  }

 private:
  static int start_all(size_t count, ompi_request_t** requests) {
    return start_each(std::span(requests, count), on_free,
                      [](ompi_request_t& own) { return static_cast<BufferedSend&>(own).start(); });
  }

  static int on_free(ompi_request_t** handle) {
    auto& self = static_cast<BufferedSend&>(*std::exchange(*handle, MPI_REQUEST_NULL));
    self.free_last();
    self.release();
    return OMPI_SUCCESS;
  }

  static int on_sent(ompi_request_t* sent) {
    auto& self = *static_cast<BufferedSend*>(sent->req_complete_cb_data);
    self.req_status = sent->req_status;
    sent->req_complete = REQUEST_COMPLETED;  // First: once we are complete, another thread may free it.
    complete(self);
    self.release();
    return 1;  // Open MPI is not to touch it again.
  }

  int start() {
    free_last();
    req_status = {};
    req_complete = REQUEST_PENDING;
    req_state = OMPI_REQUEST_ACTIVE;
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
    req_status.MPI_ERROR = error;  // MPI_Startall drops an error that we return.
    complete(*this);
    return error;
  }

  void free_last() {
    if (ompi_request_t* last = std::exchange(last_, nullptr)) ompi_request_free(&last);
  }

  void release() {
    if (--owners_ == 0) delete this;
  }

  ompi_datatype_t* type_;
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
  *handle = guarded([&] { return new BufferedSend(type, communicator, make); });
  return OMPI_SUCCESS;
}

}  // namespace

void mend_buffered_restarts() {
  if (selected_pml() == "ob1" || selected_pml() == "cm")
    stock_isend_init = std::exchange(mca_pml.pml_isend_init, isend_init);
}

}  // namespace sm_ll::mca
