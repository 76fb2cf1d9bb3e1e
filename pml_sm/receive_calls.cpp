// The PML's receive calls.
#include "mca/compat/messages.hpp"
#include "pml_sm/descriptions.hpp"
#include "pml_sm/receive_request.hpp"

namespace sm_ll::lane {
namespace {

struct BlockingReceive final : Receive {
  void on_received() override {
    is_done.store(true, std::memory_order_release);
  }  // Pairs with the wait in recv.
  std::atomic<bool> is_done = false;
};

// Whether no receive can be in the way of one that goes to the network's PML, now or while it does.
bool is_way_clear(const Context& context) {
  return context.reach == Reach::none || (!the_lane->node.lock().is_enabled() && context.gate.is_open());
}

[[gnu::noinline]] int start_request(const Call& call, ompi_request_t** handle) {
  ReceiveRequest& request = ReceiveRequest::make(call, false);
  *handle = &request;
  return request.start();
}

[[gnu::noinline]] int irecv_through_gate(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                                         ompi_communicator_t* communicator, ompi_request_t** handle) {
  return mca::guarded([&] {
    int error = OMPI_SUCCESS;
    const bool has_passed = the_lane->remote.try_pass(context_of(communicator), {rank, tag}, [&] {
      error = the_lane->network.pml_irecv(buffer, count, type, rank, tag, communicator, handle);
    });
    return has_passed ? error : start_request({{buffer, count, type}, rank, tag, communicator}, handle);
  });
}

[[gnu::flatten]] int irecv(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                           ompi_communicator_t* communicator, ompi_request_t** handle) {
  const Context& context = context_of(communicator);
  const Reach reach = context.reach_of(rank);
  if (reach == Reach::none) {
    const auto post = is_way_clear(context) ? the_lane->network.pml_irecv : irecv_through_gate;
    return post(buffer, count, type, rank, tag, communicator, handle);
  }
  return mca::guarded([&]() -> int {
    if (reach != Reach::all) return start_request({{buffer, count, type}, rank, tag, communicator}, handle);
    *handle = &ReceiveRequest::start_local({{buffer, count, type}, rank, tag, communicator});
    return OMPI_SUCCESS;
  });
}

int irecv_init(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
               ompi_communicator_t* communicator, ompi_request_t** handle) {
  const Call call{{buffer, count, type}, rank, tag, communicator};
  if (call.context().reach == Reach::none) {
    return the_lane->network.pml_irecv_init(buffer, count, type, rank, tag, communicator, handle);
  }
  *handle = mca::guarded([&] { return &ReceiveRequest::make(call, true); });
  return OMPI_SUCCESS;
}

// The short path: with nothing queued, a message in a box needs no matching but against this call.
[[gnu::always_inline]] inline bool try_take_eager(const Call& call, ompi_status_public_t* status) {
  Lane& lane = *the_lane;
  Context& context = call.context();
  if (!call.buffer.is_contiguous()) return false;
  lane.waiter.count_call();
  const LockedAlone locked(lane.node.lock());
  if (!locked) return false;
  const Matcher::Queues& queues = context.matcher.for_tag(call.tag);
  if (!queues.posted.empty() || !queues.unexpected.empty()) return false;

  const Pattern wanted(call.rank, call.tag);
  const size_t capacity = call.buffer.bytes();
  std::byte* const target = call.buffer.start();
  return lane.waiter.try_take_soon([&](const Message& message) __attribute__((always_inline)) {
    if (!message.label.is({Kind::lane, Tag::eager}) || message.body.size() > capacity) return false;
    const auto envelope = message.head_as<Envelope>();
    const Pattern pattern = envelope.pattern();
    if (!context.is_addressed_by(envelope) || !wanted.accepts(pattern) ||
        &context.matcher.for_tag(pattern.tag()) != &queues)
      return false;
    message.move_body(target, message.body.size());
    describe(status, pattern, message.body.size());
    return true;
  });
}

[[gnu::noinline]] int recv_any(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                               ompi_communicator_t* communicator, ompi_status_public_t* status) {
  return mca::guarded([&] {
    const Call call{{buffer, count, type}, rank, tag, communicator};
    Context& context = call.context();
    Lane& lane = *the_lane;
    const KeepAlive keep_alive(communicator);
    BlockingReceive receive;
    call.prepare(receive);
    {
      const std::lock_guard guard(lane.node.lock());
      lane.inbox.post(context.matcher, receive);
    }
    lane.waiter.wait_until(
        context.awaited(rank), [&] { return receive.is_done.load(std::memory_order_acquire); },
        [&] { return subject_of(WaitSubject::Kind::receive, communicator, rank, tag); });
    describe(status, receive.matched, receive.received_bytes());
    return error_of(receive);
  });
}

int recv_by_request(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
                    ompi_communicator_t* communicator, ompi_status_public_t* status) {
  ompi_request_t* request = nullptr;
  const int error = irecv(buffer, count, type, rank, tag, communicator, &request);
  return error != OMPI_SUCCESS ? error : finish_blocking(request, status);
}

int recv(void* buffer, size_t count, ompi_datatype_t* type, int rank, int tag,
         ompi_communicator_t* communicator, ompi_status_public_t* status) {
  if (const Context& context = context_of(communicator); context.reach_of(rank) != Reach::all) [[unlikely]] {
    const bool is_direct = context.reach_of(rank) == Reach::none && is_way_clear(context);
    const auto receive = is_direct ? the_lane->network.pml_recv : recv_by_request;
    return receive(buffer, count, type, rank, tag, communicator, status);
  }
  if (mca::guarded([&]() __attribute__((always_inline)) {
        return try_take_eager({{buffer, count, type}, rank, tag, communicator}, status);
      }))
    return OMPI_SUCCESS;
  return recv_any(buffer, count, type, rank, tag, communicator, status);
}

int imrecv(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** message,
           ompi_request_t** handle) {
  ompi_communicator_t* communicator = (*message)->comm;
  const int rank = (*message)->peer;
  if (context_of(communicator).peer(rank) == nullptr)
    return the_lane->network.pml_imrecv(buffer, count, type, message, handle);
  mca::guarded([&] {
    auto& unexpected = *static_cast<Unexpected*>((*message)->req_ptr);
    ompi_message_return(std::exchange(*message, MPI_MESSAGE_NULL));
    ReceiveRequest& request =
        ReceiveRequest::make({{buffer, count, type}, rank, MPI_ANY_TAG, communicator}, false);
    OBJ_RELEASE(communicator);  // The probe's reference.
    *handle = &request;
    request.start_with(unexpected);
  });
  return OMPI_SUCCESS;
}

int mrecv(void* buffer, size_t count, ompi_datatype_t* type, ompi_message_t** message,
          ompi_status_public_t* status) {
  ompi_request_t* request = nullptr;
  const int error = imrecv(buffer, count, type, message, &request);
  return error != OMPI_SUCCESS ? error : finish_blocking(request, status);
}

}  // namespace

void install_receives(mca_pml_base_module_t& table) {
  table.pml_recv = recv;
  table.pml_irecv = irecv;
  table.pml_irecv_init = irecv_init;
  table.pml_mrecv = mrecv;
  table.pml_imrecv = imrecv;
}

}  // namespace sm_ll::lane
