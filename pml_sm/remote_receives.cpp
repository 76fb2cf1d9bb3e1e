#include "pml_sm/remote_receives.hpp"

#include "mca/compat/activity.hpp"
#include "mca/compat/request.hpp"
#include "pml_sm/probe.hpp"
#include "pml_sm/receive_request.hpp"

namespace sm_ll::lane {
namespace {

ReceiveRequest& request_of(Receive& receive) { return static_cast<ReceiveRequest&>(receive); }

// UCX's probes report a negative tag as a positive one.
Pattern message_found(Pattern wanted, const ompi_status_public_t& status) {
  return {status.MPI_SOURCE, wanted.tag() != kAny ? wanted.tag() : status.MPI_TAG};
}

// The oldest held receive that accepts this remote message.
ReceiveRequest* claimant_of(Context& context, Pattern message) {
  Receive* receive = context.matcher.for_tag(message.tag()).posted.find(message);
  return receive != nullptr ? &request_of(*receive) : nullptr;
}

// A wildcard that a local message has matched stays on the list while the data is under way.
ReceiveRequest* oldest_held(Gate& gate) {
  while (!gate.held.empty() && !gate.held.front().is_queued()) gate.held.pop_front();
  return gate.held.empty() ? nullptr : &request_of(gate.held.front());
}

Pattern pattern_to_probe_in_turn(Gate& gate) {
  auto receive = gate.held.begin();
  for (size_t skipped = 0; skipped < gate.turn && receive != gate.held.end(); ++skipped) ++receive;
  gate.turn = receive != gate.held.end() ? gate.turn + 1 : 1;
  return (receive != gate.held.end() ? *receive : gate.held.front()).pattern;
}

class Shut {
 public:
  explicit Shut(Gate& gate) : gate_(gate) {
    gate_.is_shut = true;
    ++gate_.times_shut;
  }
  Shut(const Shut&) = delete;
  Shut& operator=(const Shut&) = delete;
  ~Shut() { gate_.is_shut = false; }

 private:
  Gate& gate_;
};

}  // namespace

bool RemoteReceives::must_hold(Context& context, Pattern wanted) {
  if (context.gate.is_shut) return true;
  if (wanted.source() == kAny || wanted.tag() == kAny) return oldest_held(context.gate) != nullptr;
  return claimant_of(context, wanted) != nullptr;
}

void RemoteReceives::count_local_turn(Gate& gate) {
  gate.is_networks_turn = ++gate.local_turns % tuning::kLocalTurnsInARow == 0;
}

std::optional<Pattern> RemoteReceives::peek(Pattern wanted, ompi_communicator_t* communicator) {
  const Unlocked unlocked(node_.lock());
  int is_found = 0;
  ompi_status_public_t status;
  if (network_.pml_iprobe(wanted.source(), wanted.tag(), communicator, &is_found, &status) != OMPI_SUCCESS)
    throw std::runtime_error("the network's PML failed to probe for a message");
  return is_found != 0 ? std::optional(message_found(wanted, status)) : std::nullopt;
}

// Calls `take` with the source and tag of a message that has arrived, and that no held receive is to get.
template <class Take>
bool RemoteReceives::try_take_unclaimed(Context& context, Pattern wanted, ompi_communicator_t* communicator,
                                        Take&& take) {
  Gate& gate = context.gate;
  // Other threads' receives are held while the gate is shut, so shut it only if there is something to take.
  if (node_.lock().is_enabled() && !peek(wanted, communicator)) return false;
  if (gate.is_shut || gate.passing != 0) return false;
  const Shut shut(gate);
  const std::optional<Pattern> message = peek(wanted, communicator);
  if (!message || claimant_of(context, *message) != nullptr) return false;
  take(*message);
  return true;
}

void RemoteReceives::post(Context& context, ReceiveRequest& receive) {
  const std::lock_guard guard(node_.lock());
  Gate& gate = context.gate;
  const Pattern wanted = receive.pattern;
  if (wanted.source() != kAny) {
    if (gate.is_open() || !must_hold(context, wanted)) {
      ++gate.passing;
      forward(receive, wanted);
      --gate.passing;
      return;
    }
  } else {
    const bool is_networks_turn = gate.is_networks_turn;
    count_local_turn(gate);
    if (is_networks_turn && try_take_unclaimed(context, wanted, receive.communicator(),
                                               [&](Pattern message) { forward(receive, message); }))
      return;
  }

  inbox_.post(context.matcher, receive);
  if (!receive.is_queued()) return;
  receive.serial = gate.next_serial++;
  gate.held.push_back(receive);
  if (!gate.is_linked()) gates_.push_back(gate);
  has_work_.store(true, std::memory_order_relaxed);
}

// Only progress touches the network's request, or it could be freed under the cancel.
void RemoteReceives::cancel_forwarded(ReceiveRequest& receive) {
  {
    const std::lock_guard guard(node_.lock());
    receive.wants_cancel = true;
  }
  progress();
}

bool RemoteReceives::probe(Context& context, const Probe& probe, int& error) {
  int is_found = 0;
  if (probe.handle != nullptr) {
    const auto take = [&](Pattern wanted) {
      error = network_.pml_improbe(wanted.source(), wanted.tag(), probe.communicator, &is_found, probe.handle,
                                   probe.status);
    };
    if (try_pass(context, probe.wanted, [&] { take(probe.wanted); })) return is_found != 0;
    progress();
    const std::lock_guard guard(node_.lock());
    try_take_unclaimed(context, probe.wanted, probe.communicator, [&](Pattern message) {
      const Unlocked unlocked(node_.lock());
      take(message);
    });
    return is_found != 0;
  }

  progress();
  std::unique_lock guard(node_.lock());
  if (context.gate.is_shut) return false;
  const uint64_t times_shut = context.gate.times_shut;
  guard.unlock();
  ompi_status_public_t status;
  error =
      network_.pml_iprobe(probe.wanted.source(), probe.wanted.tag(), probe.communicator, &is_found, &status);
  if (error != OMPI_SUCCESS || is_found == 0) return false;
  const Pattern message = message_found(probe.wanted, status);
  guard.lock();
  if (context.gate.times_shut != times_shut || claimant_of(context, message) != nullptr) return false;
  describe(probe.status, message, status._ucount);
  return true;
}

bool RemoteReceives::is_networks_turn(Context& context) {
  const std::lock_guard guard(node_.lock());
  return context.gate.is_networks_turn;
}

void RemoteReceives::note_wildcard_probe(Context& context, bool was_remote, bool has_taken) {
  const std::lock_guard guard(node_.lock());
  if (has_taken) return count_local_turn(context.gate);
  context.gate.is_networks_turn = was_remote;
}

void RemoteReceives::forward(ReceiveRequest& receive, Pattern message) {
  const mca::TypedBuffer& buffer = receive.buffer();
  int error = OMPI_SUCCESS;
  {
    const Unlocked unlocked(node_.lock());
    error = network_.pml_irecv(const_cast<void*>(buffer.base), buffer.count, buffer.type, message.source(),
                               message.tag(), receive.communicator(), &receive.forwarded);
  }
  if (error != OMPI_SUCCESS) return receive.finish_with({message.source(), message.tag(), error, 0, 0});
  if (mca::is_complete(*receive.forwarded)) return finish(receive);
  forwarded_.push_back(receive);
  has_work_.store(true, std::memory_order_relaxed);
}

void RemoteReceives::forward_held(Gate& gate, ReceiveRequest& receive, Pattern message) {
  const Shut shut(gate);
  receive.leave_queues();
  forward(receive, message);
}

// A probe's result is for a receive only if that was held all along, and accepts nothing that the probe did
// not. Then no other receive can have taken the message, and its sender has no earlier one that would match.
bool RemoteReceives::forward_first_match(Context& context, Pattern wanted,
                                         ompi_communicator_t* communicator) {
  Gate& gate = context.gate;
  while (!gate.is_shut && gate.passing == 0) {
    const uint64_t next_serial = gate.next_serial;
    const uint64_t times_shut = gate.times_shut;
    const std::optional<Pattern> message = peek(wanted, communicator);
    ReceiveRequest* receive = message ? claimant_of(context, *message) : nullptr;
    if (receive == nullptr || gate.times_shut != times_shut) break;
    if (receive->serial < next_serial && wanted.accepts(receive->pattern)) {
      forward_held(gate, *receive, *message);
      return true;
    }
    wanted = receive->pattern;
  }
  return false;
}

int RemoteReceives::serve_held(Context& context, ompi_communicator_t* communicator) {
  Gate& gate = context.gate;
  for (int moved = 0;; ++moved) {
    ReceiveRequest* oldest = oldest_held(gate);
    if (oldest == nullptr || gate.is_shut) return moved;
    if (oldest->pattern.source() != kAny) {
      forward_held(gate, *oldest, oldest->pattern);  // It was held for one that is gone.
      continue;
    }
    // One probe serves them all, unless a message that none accepts stands in front, or the tag is negative.
    const bool is_alone = oldest == &gate.held.back();
    if (forward_first_match(context, is_alone ? oldest->pattern : Pattern(kAny, kAny), communicator))
      continue;
    if (is_alone || oldest_held(gate) == nullptr ||
        !forward_first_match(context, pattern_to_probe_in_turn(gate), communicator))
      return moved;
  }
}

int RemoteReceives::serve_gates() {
  int moved = 0;
  SelfUnlinkingList<Gate> due;
  due.swap(gates_);
  while (!due.empty()) {
    Gate& gate = due.front();
    due.pop_front();
    ReceiveRequest* oldest = oldest_held(gate);
    if (oldest == nullptr) continue;
    gates_.push_back(gate);
    // Its last receive may complete, and be freed, while we probe.
    ompi_communicator_t* communicator = oldest->communicator();
    OBJ_RETAIN(communicator);
    moved += serve_held(context_of(communicator), communicator);
    const Unlocked unlocked(node_.lock());
    OBJ_RELEASE(communicator);
  }
  return moved;
}

int RemoteReceives::collect_forwarded() {
  int moved = 0;
  // While the lock is given up, others only add to the end of the list.
  for (auto next = forwarded_.begin(); next != forwarded_.end();) {
    ReceiveRequest& receive = request_of(*next);
    if (std::exchange(receive.wants_cancel, false) && !mca::is_complete(*receive.forwarded)) {
      const Unlocked unlocked(node_.lock());
      ompi_request_cancel(receive.forwarded);
    }
    if (!mca::is_complete(*receive.forwarded)) {
      ++next;
      continue;
    }
    next = forwarded_.erase(next);
    finish(receive);
    ++moved;
  }
  return moved;
}

void RemoteReceives::finish(ReceiveRequest& receive) {
  const ompi_status_public_t status = receive.forwarded->req_status;
  {
    const Unlocked unlocked(node_.lock());
    ompi_request_free(&receive.forwarded);
  }
  receive.finish_with(status);
}

int RemoteReceives::serve() {
  const std::unique_lock guard(node_.lock(), std::try_to_lock);
  if (!guard || is_serving() || node_.is_polling()) return 0;
  is_serving_.store(true, std::memory_order_relaxed);
  const int moved = serve_gates() + collect_forwarded();
  has_work_.store(!gates_.empty() || !forwarded_.empty(), std::memory_order_relaxed);
  is_serving_.store(false, std::memory_order_relaxed);
  if (moved != 0) mca::note_activity();
  return moved;
}

}  // namespace sm_ll::lane
