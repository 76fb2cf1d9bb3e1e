// The BTL's put, get and atomics: for windows, and for ob1's large messages.
#pragma once

#include "btl_sm/endpoint.hpp"
#include "channel/rendezvous/rendezvous.hpp"

namespace sm_ll::btl {

// Whom to tell when an operation has taken effect.
struct Completion {
  mca_btl_base_module_t* module;
  mca_btl_base_endpoint_t* endpoint;
  void* local_address;
  mca_btl_base_rdma_completion_fn_t callback;
  void* context;
  void* data;

  void signal() const { callback(module, endpoint, local_address, nullptr, context, data, OPAL_SUCCESS); }
};

enum class AtomicKind : uint8_t { add, bit_and, bit_or, bit_xor, swap, compare_and_swap };

struct AtomicCall {
  uint64_t address;
  uint64_t operand;
  uint64_t compare;
  AtomicKind kind;
  bool is_32_bit;
};

// Callers do not hold the node's lock.
class RemoteAccess final : private Handler {
 public:
  RemoteAccess(Node& node, Rendezvous& rendezvous);

  // The target of a window may not call MPI again until we are done.
  void get(Endpoint& peer, CopyRange range, bool is_of_window, const Completion& completion);
  void put(Endpoint& peer, CopyRange range, const Completion& completion);
  // The old value goes to the completion's local address, if it has one.
  void atomic(Endpoint& peer, const AtomicCall& call, const Completion& completion);

 private:
  class Operation;
  class IncomingPut;

  bool try_at_once(Endpoint& peer, Direction direction, CopyRange range);
  bool try_asking(Endpoint& peer, Direction direction, CopyRange range);
  void on_quick_copy(Endpoint& from, const Message& message);
  void receive(Endpoint& from, const Message& message) override;

  Node& node_;
  Rendezvous& rendezvous_;
};

}  // namespace sm_ll::btl
