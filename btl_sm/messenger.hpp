// The BTL's active messages: what ob1 sends and receives.
#pragma once

#include <deque>

#include "btl_sm/endpoint.hpp"
#include "channel/node.hpp"
#include "channel/transport/split.hpp"

namespace sm_ll::btl {

// Callers do not hold the node's lock.
class Messenger final : private Handler {
 public:
  Messenger(Node& node, mca_btl_base_module_t& module);

  // Made on first use, and kept until finalize. For this one the caller does hold the lock.
  BtlEndpoint& endpoint_for(Endpoint& peer);

  // Null or false: refused for now.
  mca_btl_base_descriptor_t* allocate(BtlEndpoint& to, size_t bytes, uint32_t flags, bool may_refuse);
  bool send_now(BtlEndpoint& to, mca_btl_base_tag_t tag, std::span<const std::byte> header,
                opal_convertor_t* convertor, size_t payload_bytes, bool may_refuse);

  // Never fails. Once it is on its way, a later poll makes its callback: made here, it would start ob1's next
  // pending send, and that one's the next, on an ever deeper stack.
  void send(mca_btl_base_descriptor_t& descriptor, mca_btl_base_tag_t tag);
  void release(mca_btl_base_descriptor_t& descriptor);

  void next_round();

 private:
  // The data lies in the pool if it is large, will be sent once and there is room; else in private memory.
  struct Descriptor final : mca_btl_base_descriptor_t, PendingSend, DeferredCallback {
    bool try_send(Endpoint& to) override;
    void on_sent() override { messenger->node_.defer(*this); }
    void call() override;

    Messenger* messenger = nullptr;
    Endpoint* peer = nullptr;
    Sender::Slot slot;
    mca_btl_base_tag_t tag = 0;
    mca_btl_base_segment_t segment{};
    std::vector<std::byte> buffer;
    Splitter splitter;
  };

  void receive(Endpoint& from, const Message& message) override;

  Node& node_;
  mca_btl_base_module_t& module_;
  mca::SendGate gate_;
  std::atomic<bool> has_refused_ = false;  // Relaxed: it only spares idle progress calls the lock.
  std::deque<BtlEndpoint> endpoints_;
  std::deque<Descriptor> descriptors_;
  std::vector<Descriptor*> spare_;
};

}  // namespace sm_ll::btl
