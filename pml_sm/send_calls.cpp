// The PML's send calls.
#include "mca/compat/messages.hpp"
#include "mca/compat/open_mpi.hpp"
#include "pml_sm/descriptions.hpp"
#include "pml_sm/request.hpp"
#include "pml_sm/send.hpp"

namespace sm_ll::lane {
namespace {

using Mode = mca_pml_base_send_mode_t;

// One piece, for which the pair's box and the pool have room.
[[gnu::always_inline]] inline bool try_box_path(const Call& call, Endpoint& to, Mode mode) {
  Node& node = the_lane->node;
  const size_t bytes = call.buffer.bytes();
  if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS || bytes > node.plan().pool.block_bytes ||
      !call.buffer.is_contiguous())
    return false;
  const std::lock_guard guard(node.lock());
  if (!may_send_eager(to, node.local_rank())) return false;
  const Envelope envelope = call.envelope();
  const auto fill = [&](std::byte* place, Stores stores) __attribute__((always_inline)) {
    copy_bytes(place, call.buffer.start(), bytes, stores);
  };
  if (!to.sender->try_send_boxed(to, {Kind::lane, Tag::eager}, head_bytes(envelope), bytes, fill))
    return false;
  ++mca::counters.lane_messages;
  return true;
}

// Whether the message went at once, or after a short wait for room.
[[gnu::noinline]] bool try_short_path(const Call& call, Endpoint& to, Mode mode) {
  Node& node = the_lane->node;
  const Plan& plan = node.plan();
  const size_t bytes = call.buffer.bytes();
  if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS || bytes > plan.max_eager_bytes) return false;
  Cursor data = call.buffer.cursor(mca::Access::read);
  const size_t piece = plan.piece_bytes(bytes);
  const size_t pieces = piece == bytes ? 1 : (bytes + piece - 1) / piece;
  const size_t body_bytes = sizeof(Envelope) + bytes <= Fragment::kDataBytes ? 0 : piece;

  std::unique_lock guard(node.lock());
  if (to.is_backlogged || the_lane->runtime.rendezvous.copied_bytes != 0) {
    // A rank that only sends makes no other call that would move these on.
    guard.unlock();
    node.poll();
    guard.lock();
  }
  if (!may_send_eager(to, node.local_rank())) return false;
  if (!node.sender().has_room(to, pieces, body_bytes, true) && !to.is_away) {
    guard.unlock();
    the_lane->waiter.wait_for_room(to, pieces, body_bytes);
    guard.lock();
    if (!may_send_eager(to, node.local_rank())) return false;
  }
  if (!node.sender().has_room(to, pieces, body_bytes, false) ||
      !try_send_eager(to, call.envelope(), data, bytes))
    return false;
  ++mca::counters.lane_messages;
  return true;
}

// A burst runs at one cache miss per message unless several messages' stores fit the processor's store
// queue together. So the smallest get a path with no calls, and with them almost no stores to the stack.
[[gnu::always_inline]] inline bool try_tiny_path(const Call& call, Mode mode) {
  constexpr size_t kMaxTinyBytes = 32;
  const size_t bytes = call.buffer.bytes();
  Endpoint* to = call.context().peer(call.rank);
  if (to == nullptr || mode == MCA_PML_BASE_SEND_SYNCHRONOUS || bytes > kMaxTinyBytes ||
      !call.buffer.is_contiguous()) {
    return false;
  }
  Node& node = the_lane->node;
  const LockedAlone locked(node.lock());
  if (!locked || !may_send_eager(*to, node.local_rank())) return false;
  const Envelope envelope = call.envelope();
  const std::byte* data = call.buffer.start();
  const auto fill = [=](std::byte* place, Stores)
                        __attribute__((always_inline)) { copy_bytes(place, data, bytes); };
  if (!to->sender->try_send_in_cell(*to, {Kind::lane, Tag::eager}, head_bytes(envelope), bytes, fill))
    return false;
  ++mca::counters.lane_messages;
  return true;
}

void start_send(Send& send, const Call& call, bool is_synchronous) {
  Node& node = the_lane->node;
  const std::lock_guard guard(node.lock());
  ++mca::counters.lane_messages;
  send.start(node, *call.context().peer(call.rank), call.envelope(), call.buffer.bytes(), is_synchronous);
}

// A small send that found no room goes on from a private copy, so that its caller need not wait for a peer
// that is computing. Stock has room for hundreds of them.
class CopiedSend final : public Send {
 public:
  static bool try_start(const Call& call, Endpoint& to, Mode mode) {
    const size_t bytes = call.buffer.bytes();
    if (mode == MCA_PML_BASE_SEND_SYNCHRONOUS || mode == MCA_PML_BASE_SEND_BUFFERED || bytes > kMinBlockBytes)
      return false;
    Node& node = the_lane->node;
    Cursor data = call.buffer.cursor(mca::Access::read);
    const std::lock_guard guard(node.lock());
    size_t& copied = the_lane->runtime.rendezvous.copied_bytes;
    // It must arrive though we never poll again.
    if (!may_send_eager(to, node.local_rank()) || !node.sender().has_room(to, 1, 0, false) ||
        copied > node.plan().max_copied_bytes || !to.cma.is_allowed(to.record)) {
      return false;
    }
    copied += weight(bytes);
    ++mca::counters.lane_messages;
    (new CopiedSend(call, data))->start(node, to, call.envelope(), bytes, false);
    return true;
  }

 private:
  CopiedSend(const Call& call, Cursor& data) : copy_(call.buffer.bytes()) {
    data.read(copy_.data(), copy_.size());
    cursor = Cursor(copy_.data());
  }

  static size_t weight(size_t bytes) { return sizeof(CopiedSend) + bytes; }

  void on_send_complete() override {
    the_lane->runtime.rendezvous.copied_bytes -= weight(copy_.size());
    delete this;
  }

  std::vector<std::byte> copy_;
};

[[gnu::always_inline]] inline bool try_send_now(const Call& call, Endpoint& to, Mode mode) {
  return try_box_path(call, to, mode) || try_short_path(call, to, mode) ||
         CopiedSend::try_start(call, to, mode);
}

// Sends a copy that lies in the buffer which the user attached.
class BufferedSend final : public Send, private DeferredCallback {
 public:
  static int start_for(const Call& call) {
    const size_t bytes = call.buffer.bytes();
    void* copy = bytes != 0 ? allocate(bytes) : nullptr;
    if (copy == nullptr && bytes != 0) return MPI_ERR_BUFFER;
    call.buffer.cursor(mca::Access::read).read(static_cast<std::byte*>(copy), bytes);
    start_send(*new BufferedSend(copy), call, false);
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
    const std::lock_guard guard(the_lane->node.lock());
    SendRequest& request = RequestPool<SendRequest>::take();
    request.set_up(call, is_persistent);
    request.mode_ = mode;
    return request;
  }

  bool is_send() const override { return true; }

  int start() override {
    req_status.MPI_ERROR = MPI_SUCCESS;
    bool is_done = req_persistent && (try_tiny_path(call_, mode_) ||
                                      try_send_now(call_, *call_.context().peer(call_.rank), mode_));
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
      start_send(*this, call_, mode_ == MCA_PML_BASE_SEND_SYNCHRONOUS);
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
  start_send(send, call, mode == MCA_PML_BASE_SEND_SYNCHRONOUS);
  the_lane->waiter.wait_until(
      call.context().awaited(call.rank), [&] { return send.is_done.load(std::memory_order_acquire); },
      [&] { return subject_of(WaitSubject::Kind::send, call.communicator, call.rank, call.tag); });
  return OMPI_SUCCESS;
}

[[gnu::noinline]] int send_any(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                               Mode mode, ompi_communicator_t* communicator) {
  return mca::guarded([&] {
    const Call call{{buffer, count, type}, rank, tag, communicator};
    if (Endpoint* peer = call.context().peer(rank)) [[likely]] {
      return try_send_now(call, *peer, mode) ? OMPI_SUCCESS : send_and_wait(call, mode);
    }
    return the_lane->network.pml_send(buffer, count, type, rank, tag, mode, communicator);
  });
}

[[gnu::noinline]] int isend_any(const void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                                Mode mode, ompi_communicator_t* communicator, ompi_request_t** handle) {
  const Call call{{buffer, count, type}, rank, tag, communicator};
  Endpoint* peer = call.context().peer(rank);
  if (peer == nullptr)
    return the_lane->network.pml_isend(buffer, count, type, rank, tag, mode, communicator, handle);
  return mca::guarded([&]() -> int {
    *handle = &ompi_request_empty;
    if (try_send_now(call, *peer, mode)) return OMPI_SUCCESS;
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
    return the_lane->network.pml_isend_init(buffer, count, type, rank, tag, mode, communicator, handle);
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
