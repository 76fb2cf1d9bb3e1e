// The PML's send calls.
#include "mca/compat/messages.hpp"
#include "mca/compat/open_mpi.hpp"
#include "pml_sm/request.hpp"
#include "pml_sm/send.hpp"

namespace sm_ll::lane {
namespace {

using Mode = mca_pml_base_send_mode_t;

[[gnu::always_inline]] inline bool try_short_path(const Call& call, Endpoint& peer, Mode mode) {
  const size_t bytes = call.buffer.bytes();
  if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS || bytes > kMaxEager || !call.buffer.is_contiguous())
    return false;
  const std::lock_guard guard(the_lane->node.lock());
  if (!try_send_eager(peer, call.envelope(), call.buffer.start(), bytes)) return false;
  ++mca::counters.lane_messages;
  return true;
}

// A burst runs at one cache miss per message unless several messages' stores fit the processor's store
// queue together. So the smallest get a path with no calls, and with them almost no stores to the stack.
[[gnu::always_inline]] inline bool try_tiny_path(const Call& call, Mode mode) {
  constexpr size_t kLargestTiny = 32;
  const size_t bytes = call.buffer.bytes();
  Endpoint* peer = call.context().peer(call.rank);
  if (peer == nullptr || mode == MCA_PML_BASE_SEND_SYNCHRONOUS || bytes > kLargestTiny ||
      !call.buffer.is_contiguous() || the_lane->node.lock().is_enabled() || !may_send_eager(*peer)) {
    return false;
  }
  const Envelope envelope = call.envelope();
  const std::byte* data = call.buffer.start();
  const auto fill = [=](std::byte * to, Stores) __attribute__((always_inline)) {
    copy_bytes(to, data, bytes);
  };
  if (!peer->link->try_send_boxed({Kind::lane, Tag::eager}, head_bytes(envelope), bytes, fill)) return false;
  ++mca::counters.lane_messages;
  return true;
}

void start_send(Send& send, const Call& call, Send::Manner manner) {
  Node& node = the_lane->node;
  const std::lock_guard guard(node.lock());
  ++mca::counters.lane_messages;
  send.start(node, *call.context().peer(call.rank), call.envelope(), call.buffer.bytes(), manner);
}

// Sends a copy that lies in the buffer which the user attached.
class BufferedSend final : public Send, private DeferredCallback {
 public:
  static int start_for(const Call& call) {
    const size_t bytes = call.buffer.bytes();
    void* copy = bytes != 0 ? allocate(bytes) : nullptr;
    if (copy == nullptr && bytes != 0) return MPI_ERR_BUFFER;
    call.buffer.cursor(mca::Access::read).read(static_cast<std::byte*>(copy), bytes);
    start_send(*new BufferedSend(copy), call, {false, Owner::maybe_away});
    return OMPI_SUCCESS;
  }

 private:
  // Earlier copies may have been received, but it takes a poll to hear of that and to free them.
  static void* allocate(size_t bytes) {
    void* copy = mca_pml_base_bsend_request_alloc_buf(bytes);
    if (copy != nullptr) return copy;
    the_lane->node.poll_until_quiet();
    return mca_pml_base_bsend_request_alloc_buf(bytes);
  }

  explicit BufferedSend(void* copy) : copy_(copy) { cursor = Cursor(copy); }

  // The attached buffer has a lock of its own, which must not nest in ours.
  void on_send_complete() override { the_lane->node.defer(*this); }
  void call() override {
    if (copy_ != nullptr) mca_pml_base_bsend_request_free(copy_);
    delete this;
  }

  void* copy_;
};

class SendRequest final : public Request, private Send {
 public:
  static SendRequest& make(const Call& call, Mode mode, bool is_persistent) {
    SendRequest& request = RequestPool<SendRequest>::take();
    request.set_up(call, is_persistent);
    request.mode_ = mode;
    return request;
  }

  int start() override {
    req_status.MPI_ERROR = MPI_SUCCESS;
    bool is_done = req_persistent && try_short_path(call_, *call_.context().peer(call_.rank), mode_);
    if (!is_done && mode_ == MCA_PML_BASE_SEND_BUFFERED) {
      req_status.MPI_ERROR = BufferedSend::start_for(call_);  // MPI_Startall drops an error that we return.
      is_done = true;
    }
    activate();
    if (is_done) {
      const std::lock_guard guard(the_lane->node.lock());
      on_send_complete();
    } else {
      cursor = call_.buffer.cursor(mca::Access::read);
      start_send(*this, call_, {mode_ == MCA_PML_BASE_SEND_SYNCHRONOUS, Owner::maybe_away});
    }
    return OMPI_SUCCESS;
  }

 private:
  void on_send_complete() override {
    cursor.reset();
    finish();
  }
  void recycle() override { RequestPool<SendRequest>::give_back(*this); }

  Mode mode_ = MCA_PML_BASE_SEND_STANDARD;
};

[[gnu::noinline]] int send_and_wait(const Call& call, Mode mode) {
  if (mode == MCA_PML_BASE_SEND_BUFFERED) return BufferedSend::start_for(call);
  const KeepAlive keep_alive(call.communicator);
  struct BlockingSend final : Send {
    void on_send_complete() override {
      is_done.store(true, std::memory_order_release);
    }  // Pairs with the wait below.
    std::atomic<bool> is_done = false;
  } send;
  send.cursor = call.buffer.cursor(mca::Access::read);
  start_send(send, call, {mode == MCA_PML_BASE_SEND_SYNCHRONOUS, Owner::waiting});
  the_lane->waiter.wait_until(call.context().awaited(call.rank),
                              [&] { return send.is_done.load(std::memory_order_acquire); });
  return OMPI_SUCCESS;
}

[[gnu::noinline]] int send_any(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                               Mode mode, ompi_communicator_t* communicator) {
  return mca::guarded([&] {
    const Call call{{buffer, count, type}, rank, tag, communicator};
    if (Endpoint* peer = call.context().peer(rank)) [[likely]] {
      return try_short_path(call, *peer, mode) ? OMPI_SUCCESS : send_and_wait(call, mode);
    }
    ompi_request_t* request = nullptr;
    const int error = the_lane->ob1.pml_isend(buffer, count, type, rank, tag, mode, communicator, &request);
    return error != OMPI_SUCCESS ? error : finish_blocking(request, MPI_STATUS_IGNORE);
  });
}

[[gnu::noinline]] int isend_any(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                                Mode mode, ompi_communicator_t* communicator, ompi_request_t** handle) {
  const Call call{{buffer, count, type}, rank, tag, communicator};
  Endpoint* peer = call.context().peer(rank);
  if (peer == nullptr)
    return the_lane->ob1.pml_isend(buffer, count, type, rank, tag, mode, communicator, handle);
  return mca::guarded([&]() -> int {
    *handle = &ompi_request_empty;
    if (try_short_path(call, *peer, mode)) return OMPI_SUCCESS;
    if (mode == MCA_PML_BASE_SEND_BUFFERED) return BufferedSend::start_for(call);
    SendRequest& request = SendRequest::make(call, mode, false);
    *handle = &request;
    return request.start();
  });
}

[[gnu::flatten]] int send(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                          Mode mode, ompi_communicator_t* communicator) {
  if (try_tiny_path({{buffer, count, type}, rank, tag, communicator}, mode)) return OMPI_SUCCESS;
  return send_any(buffer, count, type, rank, tag, mode, communicator);
}

[[gnu::flatten]] int isend(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                           Mode mode, ompi_communicator_t* communicator, ompi_request_t** handle) {
  if (!try_tiny_path({{buffer, count, type}, rank, tag, communicator}, mode)) {
    return isend_any(buffer, count, type, rank, tag, mode, communicator, handle);
  }
  *handle = &ompi_request_empty;
  return OMPI_SUCCESS;
}

int isend_init(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag, Mode mode,
               ompi_communicator_t* communicator, ompi_request_t** handle) {
  const Call call{{buffer, count, type}, rank, tag, communicator};
  if (call.context().peer(rank) == nullptr) {
    return the_lane->ob1.pml_isend_init(buffer, count, type, rank, tag, mode, communicator, handle);
  }
  *handle = mca::guarded([&] { return &SendRequest::make(call, mode, true); });
  return OMPI_SUCCESS;
}

}  // namespace

void install_sends(mca_pml_base_module_t& table) {
  table.pml_send = send;
  table.pml_isend = isend;
  table.pml_isend_init = isend_init;
}

}  // namespace sm_ll::lane
