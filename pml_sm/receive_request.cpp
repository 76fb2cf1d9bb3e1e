#include "pml_sm/receive_request.hpp"

namespace sm_ll::lane {

int ReceiveRequest::start() {
  Context& context = call_.context();
  activate();
  if (context.reach_of(call_.rank) != Reach::all) [[unlikely]] {
    start_remote(context);
    return OMPI_SUCCESS;
  }
  const std::lock_guard guard(the_lane->node.lock());
  post();
  return OMPI_SUCCESS;
}

ReceiveRequest& ReceiveRequest::start_local(const Call& call) {
  const std::lock_guard guard(the_lane->node.lock());
  ReceiveRequest& request = take(call, false);
  request.activate();
  request.post();
  return request;
}

[[gnu::always_inline]] inline void ReceiveRequest::post() {
  call_.prepare(*this);
  the_lane->inbox.post(call_.context().matcher, *this);
}

[[gnu::noinline]] void ReceiveRequest::start_remote(Context& context) {
  pattern = {call_.rank, call_.tag};
  if (call_.rank == kAny) call_.prepare(*this);
  wants_cancel = false;
  the_lane->remote.post(context, *this);
}

void ReceiveRequest::start_with(Unexpected& message) {
  call_.prepare(*this);
  activate();
  const std::lock_guard guard(the_lane->node.lock());
  the_lane->inbox.consume(message, *this);
}

[[gnu::flatten]] void ReceiveRequest::on_received() {
  if (SelfUnlinking::is_linked()) [[unlikely]]
    SelfUnlinking::unlink();
  finish_with({matched.source(), matched.tag(), error_of(*this), 0, received_bytes()});
}

void ReceiveRequest::leave_queues() {
  call_.context().matcher.for_tag(call_.tag).posted.remove(*this);
  SelfUnlinking::unlink();
}

void ReceiveRequest::cancel() {
  std::unique_lock guard(the_lane->node.lock());
  if (is_queued()) {
    leave_queues();
    return finish_with({MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_SUCCESS, 1, 0});
  }
  guard.unlock();
  if (call_.context().reach_of(call_.rank) == Reach::none) the_lane->remote.cancel_forwarded(*this);
}

void ReceiveRequest::finish_with(const ompi_status_public_t& status) {
  cursor.reset();
  req_status = status;
  finish();
}

}  // namespace sm_ll::lane
