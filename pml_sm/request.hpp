// What the lane's send and receive requests share: their life as an ompi_request_t.
#pragma once

#include "pml_sm/lane.hpp"

namespace sm_ll::lane {

class Request : public ompi_request_t, private DeferredCallback {
 public:
  Request();
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  static bool is_ours(const ompi_request_t& request) { return request.req_free == on_free; }

  // Whose action completes any request, ours or not.
  static Awaited awaited_by(const ompi_request_t& request);

  // Null unless it is one of ours.
  static const Request* from(const ompi_request_t& request) {
    return request.req_free == on_free ? static_cast<const Request*>(&request) : nullptr;
  }
  const Call& arguments() const { return call_; }
  virtual bool is_send() const { return false; }

  // Starts persistent requests, ours and the network's.
  static int start_all(size_t count, ompi_request_t** requests);

  // Holds on to the communicator and the datatype until it is freed.
  void set_up(const Call& arguments, bool is_persistent);

  // Starts the operation. The caller does not hold the lock.
  virtual int start() = 0;

 protected:
  ~Request() = default;

  void activate();
  // The status must be set. The caller holds the lock.
  void finish();

  virtual void cancel() {}
  // Puts it back in its pool. The caller holds the lock.
  virtual void recycle() = 0;

  Call call_{};

 private:
  static int on_free(ompi_request_t** request);
  static int on_cancel(ompi_request_t* request, int);

  void call() override;
  // Lets go of the lock, and then of the communicator and the datatype, whose callbacks may come back here.
  template <class ReleaseType>
  void release(std::unique_lock<Lock>& guard, ReleaseType release_type);

  bool is_busy_ = false;
  bool is_freed_ = false;
};

// Requests are never destroyed, so the busiest moment sets how many there are. The caller holds the lock.
template <class Kind>
class RequestPool {
 public:
  static Kind& take() {
    if (spare_.empty()) return *new Kind;
    Kind* request = spare_.back();
    spare_.pop_back();
    return *request;
  }

  static void give_back(Kind& request) { spare_.push_back(&request); }

 private:
  static inline std::vector<Kind*>& spare_ = *new std::vector<Kind*>;
};

}  // namespace sm_ll::lane
