#include "pml_sm/receive_request.hpp"

#include "mca/messages.hpp"

namespace sm_ll::lane {

int ReceiveRequest::start() {
  Context& context = call_.context();
  call_.prepare(*this);
  activate();
  // Ranks with threads never mix the lane and ob1 on one communicator, so this needs no lock.
  has_rival = context.reach_of(call_.rank) == Reach::some &&
              context.matcher.for_tag(call_.tag).unexpected.find(pattern) == nullptr;
  if (has_rival) [[unlikely]] {
    const int error = start_twin();
    if (error != OMPI_SUCCESS || twin_ == nullptr) return error;
  }
  const std::lock_guard guard(the_lane->node.lock());
  the_lane->inbox.post(context.matcher, *this);
  return OMPI_SUCCESS;
}

void ReceiveRequest::start_with(Unexpected& message) {
  call_.prepare(*this);
  activate();
  const std::lock_guard guard(the_lane->node.lock());
  the_lane->inbox.consume(message, *this);
}

[[gnu::noinline]] int ReceiveRequest::start_twin() {
  const mca::TypedBuffer& buffer = call_.buffer;
  ompi_request_t* twin = nullptr;
  const int error = the_lane->ob1.pml_irecv_init(const_cast<void*>(buffer.base), buffer.count, buffer.type,
                                                 MPI_ANY_SOURCE, call_.tag, call_.communicator, &twin);
  if (error != OMPI_SUCCESS) return error;
  twin_ = twin;
  twin->req_complete_cb = on_twin_complete;
  twin->req_complete_cb_data = this;
  return twin->req_start(1, &twin);
}

int ReceiveRequest::on_twin_complete(ompi_request_t* twin) {
  auto& self = *static_cast<ReceiveRequest*>(twin->req_complete_cb_data);
  const ompi_status_public_t status = twin->req_status;
  ompi_request_free(&twin);
  self.twin_ = nullptr;
  if (status._cancelled == 0) {
    mca::guarded([&] {
      if (self.is_queued()) self.posted().remove(self);
      self.finish_with(status);
    });
  }
  return 1;  // The twin is gone, and must not be marked complete.
}

bool ReceiveRequest::take_from_rival() {
  ompi_request_cancel(twin_);
  return twin_ == nullptr;
}

[[gnu::flatten]] void ReceiveRequest::on_pulled() {
  finish_with({matched.source(), matched.tag(), error_of(*this), 0, received_bytes()});
}

void ReceiveRequest::cancel() {
  const std::lock_guard guard(the_lane->node.lock());
  if (!is_queued()) return;
  posted().remove(*this);
  if (!has_rival || take_from_rival()) finish_with({MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, 1, 0});
}

[[gnu::always_inline]] inline void ReceiveRequest::finish_with(const ompi_status_public_t& status) {
  cursor.reset();
  req_status = status;
  finish();
}

}  // namespace sm_ll::lane
