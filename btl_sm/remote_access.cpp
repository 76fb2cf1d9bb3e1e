#include "btl_sm/remote_access.hpp"

namespace sm_ll::btl {
namespace {

enum class Tag : uint8_t { put_body, put_by_pull, atomic, done, quick_copy, quick_answer };

struct PutRequest {
  uint64_t operation;
  uint64_t target;
  uint64_t source;
  uint64_t bytes;
};

struct AtomicRequest {
  uint64_t operation;
  AtomicCall call;
};

struct Done {
  uint64_t operation;
  uint64_t result;
};

// A put carries its data. A get is answered with the data.
struct QuickCopy {
  uint64_t waiter;
  uint64_t offer;
  uint64_t address;
  uint64_t bytes_wanted;
};

struct QuickWaiter {
  std::byte* target;
  bool is_answered = false;
};

template <class Word>
Word new_value(const AtomicCall& call, Word old) {
  const auto operand = static_cast<Word>(call.operand);
  switch (call.kind) {
    case AtomicKind::add:
      return old + operand;
    case AtomicKind::bit_and:
      return old & operand;
    case AtomicKind::bit_or:
      return old | operand;
    case AtomicKind::bit_xor:
      return old ^ operand;
    case AtomicKind::swap:
      return operand;
    case AtomicKind::compare_and_swap:
      break;
  }
  return old == static_cast<Word>(call.compare) ? operand : old;
}

// The owner of the memory does every atomic on it, under its lock. Aligned words may also be the target of
// CPU atomics from osc/rdma; on other addresses a locked instruction would trap or stall the whole machine.
template <class Word>
uint64_t apply_to(const AtomicCall& call) {
  Word* target = from_id<Word>(call.address);
  Word old = 0;
  if (call.address % sizeof(Word) == 0) {
    const std::atomic_ref<Word> word(*target);
    while (!word.compare_exchange_weak(old, new_value(call, old))) {
    }
  } else {
    std::memcpy(&old, from_id<void>(call.address), sizeof(old));
    const Word updated = new_value(call, old);
    std::memcpy(from_id<void>(call.address), &updated, sizeof(updated));
  }
  return old;
}

uint64_t apply(const AtomicCall& call) {
  return call.is_32_bit ? apply_to<uint32_t>(call) : apply_to<uint64_t>(call);
}

void post_done(Node& node, Endpoint& to, uint64_t operation, uint64_t result = 0) {
  node.backlog().post(to, Label(Kind::remote_access, Tag::done), Done{operation, result}, Priority::control);
}

}  // namespace

// One that waits for the peer.
class RemoteAccess::Operation final : public RendezvousReceive, public DeferredCallback {
 public:
  Operation(Node& node, const Completion& completion, size_t result_bytes = 0)
      : node_(node), completion_(completion), result_bytes_(result_bytes) {}

  void on_received() override { node_.defer(*this); }

  void on_done(uint64_t result) {
    const auto narrow = static_cast<uint32_t>(result);
    if (result_bytes_ == sizeof(narrow)) std::memcpy(completion_.local_address, &narrow, sizeof(narrow));
    if (result_bytes_ == sizeof(result)) std::memcpy(completion_.local_address, &result, sizeof(result));
    node_.defer(*this);
  }

  void call() override {
    completion_.signal();
    delete this;
  }

 private:
  Node& node_;
  Completion completion_;
  size_t result_bytes_;
};

class RemoteAccess::IncomingPut final : public RendezvousReceive {
 public:
  IncomingPut(Node& node, Endpoint& origin, uint64_t operation)
      : node_(node), origin_(origin), operation_(operation) {}

  void on_received() override {
    post_done(node_, origin_, operation_);
    delete this;
  }

 private:
  Node& node_;
  Endpoint& origin_;
  uint64_t operation_;
};

RemoteAccess::RemoteAccess(Node& node, Rendezvous& rendezvous) : node_(node), rendezvous_(rendezvous) {
  node.listen(Kind::remote_access, *this);
}

// A window's target need not be in MPI, so this never depends on it.
bool RemoteAccess::try_at_once(Endpoint& peer, Direction direction, CopyRange range) {
  const std::lock_guard guard(node_.lock());
  return (range.bytes <= node_.plan().max_asked_bytes && try_asking(peer, direction, range)) ||
         rendezvous_.copier().copy(peer, direction, range);
}

// A target that is in MPI copies a few bytes sooner than the kernel would. If it is not, we take back the
// offer.
bool RemoteAccess::try_asking(Endpoint& peer, Direction direction, CopyRange range) {
  if (!peer.local_rank || &peer == &node_.self() || node_.is_polling()) return false;
  peer.cma.is_allowed(peer.record);  // So that its death can be told.
  Offers& offers = rendezvous_.offers();
  const uint64_t serial = offers.open_unless_away(peer);
  if (serial == 0) return false;

  const size_t bytes_sent = direction == Direction::to_peer ? range.bytes : 0;
  QuickWaiter waiter{range.local};
  const QuickCopy request{to_id(&waiter), serial, range.remote, range.bytes - bytes_sent};
  // If there is no room, the offer simply runs out.
  peer.sender->try_send(
      peer, {Kind::remote_access, Tag::quick_copy}, head_bytes(request), bytes_sent,
      [&](std::byte* to, Stores stores) { copy_bytes(to, range.local, bytes_sent, stores); });
  const Offer<>& offer = offers.at(serial);
  const Clock::time_point deadline = Clock::now() + node_.plan().patience_for_target;
  Deathwatch watch(peer);
  bool is_done = false;
  const auto has_ended = [&] {
    node_.poll();  // The target may be asking us.
    const std::lock_guard guard(node_.lock());
    const OfferState state = offer.state();
    is_done = waiter.is_answered || state == OfferState::done;
    return is_done || state == OfferState::failed || (state == OfferState::accepted && watch.has_died()) ||
           (state == OfferState::open && Clock::now() > deadline && offers.withdraw_from(peer, serial));
  };
  {
    const Unlocked unlocked(node_.lock());
    spin_until(has_ended);
  }
  offers.close(serial);
  return is_done;
}

// The answer must not wait for room: we may leave MPI next, and the origin can no longer withdraw.
void RemoteAccess::on_quick_copy(Endpoint& from, const Message& message) {
  const auto request = message.head_as<QuickCopy>();
  Offer<>& offer = from.mailbox().offer(request.offer);
  if (!offer.accept(request.offer)) return;
  auto* memory = from_id<std::byte>(request.address);
  if (request.bytes_wanted == 0) {
    copy_bytes(memory, message.body.data(), message.body.size());
    return offer.finish(request.offer, true);
  }
  const auto fill = [&](std::byte* to, Stores stores) {
    copy_bytes(to, memory, request.bytes_wanted, stores);
  };
  if (!from.sender->try_send(from, {Kind::remote_access, Tag::quick_answer}, head_bytes(request.waiter),
                             request.bytes_wanted, fill)) {
    offer.finish(request.offer, false);
  }
}

void RemoteAccess::get(Endpoint& peer, CopyRange range, bool is_of_window, const Completion& completion) {
  if (is_of_window && try_at_once(peer, Direction::from_peer, range)) return completion.signal();
  const std::lock_guard guard(node_.lock());
  auto* operation = new Operation(node_, completion);
  operation->cursor = Cursor(range.local);
  rendezvous_.pull(peer, {.address = range.remote, .wants_cma = is_of_window}, range.bytes, *operation);
}

void RemoteAccess::put(Endpoint& peer, CopyRange range, const Completion& completion) {
  if (try_at_once(peer, Direction::to_peer, range)) return completion.signal();
  const std::lock_guard guard(node_.lock());
  const PutRequest request{to_id(new Operation(node_, completion)), range.remote, to_id(range.local),
                           range.bytes};
  if (range.bytes <= kMinBlockBytes) {
    node_.backlog().post(peer, Label(Kind::remote_access, Tag::put_body), request, Priority::data,
                         {range.local, range.bytes});
  } else {
    node_.backlog().post(peer, Label(Kind::remote_access, Tag::put_by_pull), request, Priority::data);
  }
}

void RemoteAccess::atomic(Endpoint& peer, const AtomicCall& call, const Completion& completion) {
  const size_t width = call.is_32_bit ? sizeof(uint32_t) : sizeof(uint64_t);
  const std::lock_guard guard(node_.lock());
  auto* operation = new Operation(node_, completion, completion.local_address != nullptr ? width : 0);
  node_.backlog().post(peer, Label(Kind::remote_access, Tag::atomic), AtomicRequest{to_id(operation), call},
                       Priority::data);
}

void RemoteAccess::receive(Endpoint& from, const Message& message) {
  switch (Tag{message.label.tag()}) {
    case Tag::put_body: {
      const auto request = message.head_as<PutRequest>();
      copy_bytes(from_id<std::byte>(request.target), message.body.data(), message.body.size());
      return post_done(node_, from, request.operation);
    }
    case Tag::put_by_pull: {
      const auto request = message.head_as<PutRequest>();
      auto* put = new IncomingPut(node_, from, request.operation);
      put->cursor = Cursor(from_id<std::byte>(request.target));
      return rendezvous_.pull(from, {.address = request.source}, request.bytes, *put);
    }
    case Tag::atomic: {
      const auto request = message.head_as<AtomicRequest>();
      return post_done(node_, from, request.operation, apply(request.call));
    }
    case Tag::quick_copy:
      return on_quick_copy(from, message);
    case Tag::quick_answer: {
      QuickWaiter& waiter = *from_id<QuickWaiter>(message.head_as<uint64_t>());
      copy_bytes(waiter.target, message.body.data(), message.body.size());
      waiter.is_answered = true;
      return;
    }
    case Tag::done: {
      const auto done = message.head_as<Done>();
      return from_id<Operation>(done.operation)->on_done(done.result);
    }
  }
}

}  // namespace sm_ll::btl
