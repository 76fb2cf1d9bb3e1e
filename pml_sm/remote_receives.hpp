// Receives that a remote rank may match. Callers do not hold the node's lock.
//
// One from a named source goes straight to the network's PML. One from MPI_ANY_SOURCE cannot be posted both
// there and in the lane, since it could not be taken back: cm cancels late, and ob1's cancel races with its
// matching. So it is held in the lane, and progress probes the network for it. When a message turns up, the
// receive is forwarded with that source and tag. A later receive that could take the same message is held
// too.
#pragma once

#include "mca/compat/open_mpi.hpp"
#include "pml_sm/inbox.hpp"

namespace sm_ll::lane {

class ReceiveRequest;
struct Probe;

class RemoteReceives {
 public:
  RemoteReceives(Node& node, Inbox& inbox, const mca_pml_base_module_t& network)
      : node_(node), inbox_(inbox), network_(network) {}

  // Calls `take`, which gives the network's PML a receive or a matched probe, unless that must be held.
  template <class Take>
  bool try_pass(Context& context, Pattern wanted, Take&& take) {
    std::unique_lock guard(node_.lock());
    if (!context.gate.is_open() && must_hold(context, wanted)) return false;
    ++context.gate.passing;
    guard.unlock();
    take();
    guard.lock();
    --context.gate.passing;
    return true;
  }

  void post(Context& context, ReceiveRequest& receive);
  // For one from a named source that has left the lane's queue. A wildcard leaves it only when it has
  // matched.
  void cancel_forwarded(ReceiveRequest& receive);

  // Finds only messages that no held receive is to get.
  bool probe(Context& context, const Probe& probe, int& error);

  // Whether a wildcard should look at the network before the lane.
  bool is_networks_turn(Context& context);
  void note_wildcard_probe(Context& context, bool was_remote, bool has_taken);

  int progress() { return has_work_.load(std::memory_order_relaxed) ? serve() : 0; }
  // Whether some thread is within progress, whose probes call opal_progress again.
  bool is_serving() const { return is_serving_.load(std::memory_order_relaxed); }

 private:
  static bool must_hold(Context& context, Pattern wanted);
  static void count_local_turn(Gate& gate);

  // The caller of these holds the lock, which they give up for each call of the network's PML.
  std::optional<Pattern> peek(Pattern wanted, ompi_communicator_t* communicator);
  template <class Take>
  bool try_take_unclaimed(Context& context, Pattern wanted, ompi_communicator_t* communicator, Take&& take);
  void forward(ReceiveRequest& receive, Pattern message);
  void forward_held(Gate& gate, ReceiveRequest& receive, Pattern message);
  bool forward_first_match(Context& context, Pattern wanted, ompi_communicator_t* communicator);
  int serve_held(Context& context, ompi_communicator_t* communicator);
  int serve_gates();
  int collect_forwarded();
  void finish(ReceiveRequest& receive);

  int serve();

  Node& node_;
  Inbox& inbox_;
  const mca_pml_base_module_t& network_;
  SelfUnlinkingList<Gate> gates_;  // Those that may hold a receive.
  // Polled, since a completion callback cannot be set on a running request without a race.
  SelfUnlinkingList<HeldReceive> forwarded_;
  // Relaxed hints, written under the lock.
  std::atomic<bool> has_work_ = false;
  std::atomic<bool> is_serving_ = false;
};

}  // namespace sm_ll::lane
