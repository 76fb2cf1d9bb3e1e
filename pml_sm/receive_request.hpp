// A non-blocking or persistent receive.
//
// With MPI_ANY_SOURCE on a communicator that ob1 serves too, it has a shadow there, on the same buffer. The
// lane may match it only after cancelling the shadow, which succeeds exactly if ob1 has not matched that.
#pragma once

#include "pml_sm/request.hpp"

namespace sm_ll::lane {

class ReceiveRequest final : public Request, private Receive {
 public:
  static ReceiveRequest& make(const Call& call, bool is_persistent) {
    ReceiveRequest& request = RequestPool<ReceiveRequest>::take();
    request.set_up(call, is_persistent);
    return request;
  }

  int start() override;
  // For a message that a matched probe took.
  void start_with(Unexpected& message);

 private:
  static int on_shadow_complete(ompi_request_t* shadow);

  auto& posted() const { return call_.context().matcher.for_tag(call_.tag).posted; }
  int start_shadow();
  bool take_from_shadow() override;
  void on_received() override;
  void cancel() override;
  void recycle() override { RequestPool<ReceiveRequest>::give_back(*this); }
  void finish_with(const ompi_status_public_t& status);

  ompi_request_t* shadow_ = nullptr;
};

}  // namespace sm_ll::lane
