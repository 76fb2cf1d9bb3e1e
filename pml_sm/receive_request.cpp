#include "pml_sm/receive_request.hpp"

#include "mca/compat/messages.hpp"

namespace sm_ll::lane {

int ReceiveRequest::start() {
  Context& context = call_.context();
  call_.prepare(*this);
  activate();
  // Ranks with threads never mix the lane and ob1 on one communicator, so this needs no lock.
  has_shadow = context.reach_of(call_.rank) == Reach::some &&
               context.matcher.for_tag(call_.tag).unexpected.find(pattern) == nullptr;
  if (has_shadow) [[unlikely]] {
    const int error = start_shadow();
    if (error != OMPI_SUCCESS || shadow_ == nullptr) return error;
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

[[gnu::noinline]] int ReceiveRequest::start_shadow() {
  const mca::TypedBuffer& buffer = call_.buffer;
  ompi_request_t* shadow = nullptr;
  const int error = the_lane->ob1.pml_irecv_init(const_cast<void*>(buffer.base), buffer.count, buffer.type,
                                                 MPI_ANY_SOURCE, call_.tag, call_.communicator, &shadow);
  if (error != OMPI_SUCCESS) return error;
  shadow_ = shadow;
  shadow->req_complete_cb = on_shadow_complete;
  shadow->req_complete_cb_data = this;
  return shadow->req_start(1, &shadow);
}

int ReceiveRequest::on_shadow_complete(ompi_request_t* shadow) {
  auto& self = *static_cast<ReceiveRequest*>(shadow->req_complete_cb_data);
  const ompi_status_public_t status = shadow->req_status;
  ompi_request_free(&shadow);
  self.shadow_ = nullptr;
  if (status._cancelled == 0) {
    mca::guarded([&] {
      if (self.is_queued()) self.posted().remove(self);
      self.finish_with(status);
    });
  }
  return 1;  // The shadow is gone, and must not be marked complete.
}

bool ReceiveRequest::take_from_shadow() {
  ompi_request_cancel(shadow_);
  return shadow_ == nullptr;
}

[[gnu::flatten]] void ReceiveRequest::on_received() {
  finish_with({matched.source(), matched.tag(), error_of(*this), 0, received_bytes()});
}

void ReceiveRequest::cancel() {
  const std::lock_guard guard(the_lane->node.lock());
  if (!is_queued()) return;
  posted().remove(*this);
  if (!has_shadow || take_from_shadow()) finish_with({MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, 1, 0});
}

[[gnu::always_inline]] inline void ReceiveRequest::finish_with(const ompi_status_public_t& status) {
  cursor.reset();
  req_status = status;
  finish();
}

}  // namespace sm_ll::lane
