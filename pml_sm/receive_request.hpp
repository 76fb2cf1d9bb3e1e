// A non-blocking or persistent receive.
#pragma once

#include "pml_sm/request.hpp"

namespace sm_ll::lane {

class ReceiveRequest final : public Request, public HeldReceive {
 public:
  static ReceiveRequest& make(const Call& call, bool is_persistent) {
    const std::lock_guard guard(the_lane->node.lock());
    return take(call, is_persistent);
  }
  // Makes and starts one that only local ranks can match. Among threads, each turn of the lock costs.
  static ReceiveRequest& start_local(const Call& call);

  int start() override;
  // For a message that a matched probe took.
  void start_with(Unexpected& message);

  const mca::TypedBuffer& buffer() const { return call_.buffer; }
  ompi_communicator_t* communicator() const { return call_.communicator; }

  // The caller of these holds the lock.
  void leave_queues();
  void finish_with(const ompi_status_public_t& status);

  // For RemoteReceives.
  ompi_request_t* forwarded = nullptr;
  bool wants_cancel = false;

 private:
  // The caller of these two holds the lock.
  static ReceiveRequest& take(const Call& call, bool is_persistent) {
    ReceiveRequest& request = RequestPool<ReceiveRequest>::take();
    request.set_up(call, is_persistent);
    return request;
  }
  void post();

  void start_remote(Context& context);
  void on_received() override;
  void cancel() override;
  void recycle() override { RequestPool<ReceiveRequest>::give_back(*this); }
};

}  // namespace sm_ll::lane
