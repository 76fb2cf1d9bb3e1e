#include "btl_sm/messenger.hpp"

#include "mca/compat/btl.hpp"

namespace sm_ll::btl {
namespace {

constexpr size_t kMinAligned = 512;

struct Head {
  uint8_t padding = 0;  // Before the message, in the body.
};

void pack_all(opal_convertor_t* convertor, std::byte* to, size_t bytes, Stores stores) {
  if (bytes == 0) return;  // The convertor is then not set up.
  if (mca::needs_packing(*convertor)) {
    mca::pack(*convertor, {to, bytes});
    return;
  }
  void* from = nullptr;
  opal_convertor_get_current_pointer(convertor, &from);
  copy_bytes(to, static_cast<const std::byte*>(from), bytes, stores);
}

}  // namespace

Messenger::Messenger(Node& node, mca_btl_base_module_t& module) : node_(node), module_(module) {
  node.listen(Kind::btl, *this);
}

BtlEndpoint& Messenger::endpoint_for(Endpoint& peer) {
  if (peer.btl_endpoint == nullptr) peer.btl_endpoint = &endpoints_.emplace_back(BtlEndpoint{&peer, nullptr});
  return endpoint_of(handle_of(peer));
}

mca_btl_base_descriptor_t* Messenger::allocate(BtlEndpoint& to, size_t bytes, uint32_t flags,
                                               bool may_refuse) {
  const std::lock_guard guard(node_.lock());
  Sender::Slot slot;
  const auto reserve = [&] {
    Sender* sender = node_.backlog().clear_path(*to.peer);
    if (sender == nullptr) return false;
    if (bytes <= tuning::kMaxPrivateBytes || (flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) == 0) return true;
    slot = sender->reserve(*to.peer, sizeof(Head), bytes, Priority::data);
    slot.body.stores = Stores::cached;
    return slot.data != nullptr || holds_no_body(*to.peer);
  };
  if (!may_refuse) {
    reserve();
  } else if (!gate_.admit(to.gate, reserve)) {
    has_refused_.store(true, std::memory_order_relaxed);
    return nullptr;
  }

  if (spare_.empty()) spare_.push_back(&descriptors_.emplace_back());
  Descriptor& descriptor = *spare_.back();
  spare_.pop_back();
  descriptor.messenger = this;
  descriptor.peer = to.peer;
  descriptor.slot = slot;
  if (slot.data == nullptr && descriptor.buffer.size() < bytes) descriptor.buffer.resize(bytes);
  descriptor.segment.seg_addr.pval = slot.data != nullptr ? slot.data : descriptor.buffer.data();
  descriptor.segment.seg_len = bytes;
  descriptor.des_segments = &descriptor.segment;
  descriptor.des_segment_count = 1;
  descriptor.des_cbfunc = nullptr;
  descriptor.des_flags = flags;
  descriptor.order = MCA_BTL_NO_ORDER;
  return &descriptor;
}

bool Messenger::send_now(BtlEndpoint& to, mca_btl_base_tag_t tag, std::span<const std::byte> header,
                         opal_convertor_t* convertor, size_t payload_bytes, bool may_refuse) {
  const Label label{Kind::btl, tag};
  // A payload behind a header of 14 bytes straddles every cache line. So the header goes at the end of a line
  // of its own.
  const bool is_aligned = payload_bytes >= kMinAligned && header.size() < kCacheLine &&
                          kCacheLine + payload_bytes <= module_.btl_max_send_size;
  const size_t payload_at = is_aligned ? kCacheLine : header.size();
  const Head head{static_cast<uint8_t>(payload_at - header.size())};
  const auto fill = [&](std::byte* body, Stores stores) {
    copy_bytes(body + head.padding, header.data(), header.size());
    pack_all(convertor, body + payload_at, payload_bytes, stores);
  };
  const auto try_send = [&] {
    Sender* sender = node_.backlog().clear_path(*to.peer);
    if (sender == nullptr) return false;
    if (sender->try_send(*to.peer, label, head_bytes(head), payload_at + payload_bytes, fill)) return true;
    if (!holds_no_body(*to.peer)) return false;
    std::vector<std::byte> body(payload_at + payload_bytes);
    fill(body.data(), Stores::cached);
    node_.backlog().post(*to.peer, label, head, Priority::data, body);
    return true;
  };

  const std::lock_guard guard(node_.lock());
  if (!may_refuse && payload_bytes == 0) {
    node_.backlog().post(*to.peer, label, Head{}, Priority::control, header);
  } else if (!gate_.admit(to.gate, try_send)) {
    has_refused_.store(true, std::memory_order_relaxed);
    return false;
  }
  ++node_.counters().btl_messages;
  return true;
}

void Messenger::send(mca_btl_base_descriptor_t& base, mca_btl_base_tag_t tag) {
  auto& descriptor = static_cast<Descriptor&>(base);
  Endpoint& peer = *descriptor.peer;
  const std::lock_guard guard(node_.lock());
  ++node_.counters().btl_messages;
  if (Sender::Slot slot = std::exchange(descriptor.slot, {}); slot.data != nullptr) {
    peer.sender->shrink(peer, slot, descriptor.segment.seg_len);
    peer.sender->commit(peer, slot, {Kind::btl, tag}, head_bytes(Head{}));
    return descriptor.on_sent();
  }
  descriptor.tag = tag;
  node_.backlog().send(peer, descriptor);
  if (peer.is_backlogged) ++node_.counters().deferred_controls;
}

bool Messenger::Descriptor::try_send(Endpoint& to) {
  return splitter.try_send(to, {Kind::btl, tag}, head_bytes(Head{}), {buffer.data(), segment.seg_len},
                           Priority::data);
}

void Messenger::Descriptor::call() {
  const bool is_ours = (des_flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0;  // Else the callback may free it.
  if (des_cbfunc != nullptr) des_cbfunc(&messenger->module_, handle_of(*peer), this, OPAL_SUCCESS);
  if (is_ours) messenger->release(*this);
}

void Messenger::release(mca_btl_base_descriptor_t& base) {
  auto& descriptor = static_cast<Descriptor&>(base);
  const std::lock_guard guard(node_.lock());
  if (descriptor.slot.data != nullptr) descriptor.peer->sender->cancel(*descriptor.peer, descriptor.slot);
  if (descriptor.buffer.size() > tuning::kMaxPrivateBytes) descriptor.buffer = std::vector<std::byte>();
  spare_.push_back(&descriptor);
}

void Messenger::next_round() {
  if (!has_refused_.load(std::memory_order_relaxed)) return;
  const std::lock_guard guard(node_.lock());
  has_refused_.store(false, std::memory_order_relaxed);
  gate_.next_round();
}

void Messenger::receive(Endpoint& from, const Message& message) {
  if (mca::kDeliveryNeedsEndpoint) endpoint_for(from);  // A peer_of_other_job may send before our add_procs.
  mca_btl_base_endpoint_t* handle = handle_of(from);
  const Unlocked unlocked(node_.lock());
  mca::deliver(module_, handle, message.label.tag(), message.body.subspan(message.head_as<Head>().padding));
}

}  // namespace sm_ll::btl
