#include "btl_sm/module.hpp"

#include "btl_sm/messenger.hpp"
#include "btl_sm/remote_access.hpp"
#include "mca/compat/btl.hpp"
#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/patches/truncated_get.hpp"
#include "mca/runtime/runtime.hpp"

namespace sm_ll::btl {
namespace {

using Handle = mca_btl_base_endpoint_t;
using Module = mca_btl_base_module_t;
using Registration = mca_btl_base_registration_handle_t;
using RdmaCallback = mca_btl_base_rdma_completion_fn_t;

Module module;

struct State {
  mca::Runtime& runtime = *mca::Runtime::get();
  Messenger messenger{runtime.node, module};
  RemoteAccess remote_access{runtime.node, runtime.rendezvous};
};

// Not destroyed at exit: other threads may still be in MPI then.
State* state = nullptr;

void set_limits(size_t largest_message) {
  module.btl_eager_limit = largest_message;
  module.btl_rndv_eager_limit = largest_message;
  module.btl_max_send_size = largest_message;
}

int add_procs(Module*, size_t count, opal_proc_t** processes, Handle** handles, opal_bitmap_t* reachable) {
  return mca::guarded([&] {
    Node& node = state->runtime.node;
    // Only ob1 adds all ranks at once. Under another PML, windows add theirs one by one.
    if (!node.has_joined() && reachable != nullptr) state->runtime.join({processes, count});
    if (!node.has_joined()) return OPAL_ERR_UNREACH;
    set_limits(node.plan().pool.block_bytes);
    for (size_t index = 0; index < count; ++index) {
      handles[index] = nullptr;
      Endpoint* peer = state->runtime.reach(*processes[index]);
      if (peer == nullptr) continue;
      const std::lock_guard guard(node.lock());
      state->messenger.endpoint_for(*peer).process = processes[index];
      handles[index] = handle_of(*peer);
      if (reachable != nullptr) opal_bitmap_set_bit(reachable, static_cast<int>(index));
    }
    return OPAL_SUCCESS;
  });
}

// Endpoints live until finalize: a late message may still name one.
int del_procs(Module*, size_t, opal_proc_t**, Handle**) { return OPAL_SUCCESS; }

int finalize(Module*) {
  delete std::exchange(state, nullptr);
  return OPAL_SUCCESS;
}

mca_btl_base_descriptor_t* alloc(Module*, Handle* to, uint8_t, size_t bytes, uint32_t flags) {
  if (bytes > module.btl_max_send_size) return nullptr;
  return mca::guarded([&] {
    return state->messenger.allocate(endpoint_of(to), bytes, flags, !mca::must_not_refuse(bytes, flags));
  });
}

int release(Module*, mca_btl_base_descriptor_t* descriptor) {
  mca::guarded([&] { state->messenger.release(*descriptor); });
  return OPAL_SUCCESS;
}

mca_btl_base_descriptor_t* prepare_src(Module*, Handle* to, opal_convertor_t* convertor, uint8_t,
                                       size_t reserve, size_t* bytes, uint32_t flags) {
  const size_t wanted = std::min(*bytes, module.btl_max_send_size - reserve);
  mca_btl_base_descriptor_t* descriptor = mca::guarded([&] {
    return state->messenger.allocate(endpoint_of(to), reserve + wanted, flags,
                                     !mca::must_not_refuse(reserve, flags));
  });
  if (descriptor == nullptr) return nullptr;
  mca_btl_base_segment_t& segment = *descriptor->des_segments;
  *bytes = wanted == 0
               ? 0
               : mca::pack(*convertor, {static_cast<std::byte*>(segment.seg_addr.pval) + reserve, wanted});
  segment.seg_len = reserve + *bytes;
  return descriptor;
}

int send(Module*, Handle*, mca_btl_base_descriptor_t* descriptor, mca_btl_base_tag_t tag) {
  mca::guarded([&] { state->messenger.send(*descriptor, tag); });
  return OPAL_SUCCESS;
}

int sendi(Module*, Handle* to, opal_convertor_t* convertor, void* header, size_t header_bytes,
          size_t payload_bytes, uint8_t, uint32_t flags, mca_btl_base_tag_t tag,
          mca_btl_base_descriptor_t** descriptor) {
  const bool is_sent = mca::guarded([&] {
    return state->messenger.send_now(endpoint_of(to), tag,
                                     {static_cast<const std::byte*>(header), header_bytes}, convertor,
                                     payload_bytes, !mca::must_not_refuse(header_bytes, flags));
  });
  if (is_sent) return OPAL_SUCCESS;
  if (descriptor != nullptr) *descriptor = nullptr;
  return OPAL_ERR_OUT_OF_RESOURCE;
}

int put(Module*, Handle* to, void* local, uint64_t remote, Registration*, Registration*, size_t bytes, int,
        int, RdmaCallback callback, void* context, void* data) {
  mca::guarded([&] {
    state->remote_access.put(*endpoint_of(to).peer, {static_cast<std::byte*>(local), remote, bytes},
                             {&module, to, local, callback, context, data});
  });
  return OPAL_SUCCESS;
}

// Neither the CPU nor the kernel can copy it, and only its owner can tell it by the address.
bool may_name_device_memory(const Endpoint& peer) {
  return mca::kGetsMayNameDeviceMemory && (peer.record.uses_gpu || state->runtime.node.record().uses_gpu);
}

int get(Module*, Handle* from, void* local, uint64_t remote, Registration*, Registration*, size_t bytes, int,
        int, RdmaCallback callback, void* context, void* data) {
  const mca::GetCall call{&module, local, bytes, callback, data};
  // ob1 then asks the sender for the data, which goes through the convertors.
  if (may_name_device_memory(*endpoint_of(from).peer) && mca::is_for_ob1(call)) return OPAL_ERR_NOT_AVAILABLE;
  mca::guarded([&] {
    state->remote_access.get(*endpoint_of(from).peer,
                             {static_cast<std::byte*>(local), remote, mca::writable_bytes(call)},
                             !mca::is_for_ob1(call), {&module, from, local, callback, context, data});
  });
  return OPAL_SUCCESS;
}

bool is_32_bit(int flags) { return (flags & MCA_BTL_ATOMIC_FLAG_32BIT) != 0; }

std::optional<AtomicKind> kind_of(mca_btl_base_atomic_op_t operation, int flags) {
  if ((flags & MCA_BTL_ATOMIC_FLAG_FLOAT) != 0) return std::nullopt;
  switch (operation) {
    case MCA_BTL_ATOMIC_ADD:
      return AtomicKind::add;
    case MCA_BTL_ATOMIC_AND:
      return AtomicKind::bit_and;
    case MCA_BTL_ATOMIC_OR:
      return AtomicKind::bit_or;
    case MCA_BTL_ATOMIC_XOR:
      return AtomicKind::bit_xor;
    case MCA_BTL_ATOMIC_SWAP:
      return AtomicKind::swap;
    default:
      return std::nullopt;
  }
}

int start_atomic(const AtomicCall& call, const Completion& completion) {
  mca::guarded(
      [&] { state->remote_access.atomic(*endpoint_of(completion.endpoint).peer, call, completion); });
  return OPAL_SUCCESS;
}

int atomic_fop(Module*, Handle* at, void* local, uint64_t remote, Registration*, Registration*,
               mca_btl_base_atomic_op_t operation, uint64_t operand, int flags, int, RdmaCallback callback,
               void* context, void* data) {
  const std::optional<AtomicKind> kind = kind_of(operation, flags);
  if (!kind) return OPAL_ERR_NOT_SUPPORTED;
  return start_atomic({remote, operand, 0, *kind, is_32_bit(flags)},
                      {&module, at, local, callback, context, data});
}

int atomic_cswap(Module*, Handle* at, void* local, uint64_t remote, Registration*, Registration*,
                 uint64_t compare, uint64_t value, int flags, int, RdmaCallback callback, void* context,
                 void* data) {
  if (!mca::can_trust_compare_and_swap(endpoint_of(at).process)) return OPAL_ERR_NOT_SUPPORTED;
  return start_atomic({remote, value, compare, AtomicKind::compare_and_swap, is_32_bit(flags)},
                      {&module, at, local, callback, context, data});
}

void describe_module(mca_btl_base_component_t& component) {
  module = {};
  module.btl_component = &component;
  set_limits(4096);
  // Above self and vader, which would otherwise share each peer with us.
  module.btl_exclusivity = MCA_BTL_EXCLUSIVITY_HIGH + 1;
  module.btl_latency = 1;
  module.btl_bandwidth = 100'000;
  module.btl_flags =
      MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS | mca::kFlagsOfCoherentMemory;
  module.btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_AND |
                            MCA_BTL_ATOMIC_SUPPORTS_OR | MCA_BTL_ATOMIC_SUPPORTS_XOR |
                            MCA_BTL_ATOMIC_SUPPORTS_SWAP | MCA_BTL_ATOMIC_SUPPORTS_CSWAP |
                            MCA_BTL_ATOMIC_SUPPORTS_32BIT | mca::kAtomicFlagsOfCoherentMemory;
  // Each large message is one get. ob1's own pipeline of puts would overrun a truncated receive.
  module.btl_get_limit = module.btl_put_limit = SIZE_MAX;
  module.btl_min_rdma_pipeline_size = module.btl_rdma_pipeline_frag_size = SIZE_MAX;
  module.btl_rdma_pipeline_send_length = SIZE_MAX;

  module.btl_add_procs = add_procs;
  module.btl_del_procs = del_procs;
  module.btl_finalize = finalize;
  module.btl_alloc = alloc;
  module.btl_free = release;
  module.btl_prepare_src = prepare_src;
  module.btl_send = send;
  module.btl_sendi = sendi;
  module.btl_put = put;
  module.btl_get = get;
  module.btl_atomic_fop = atomic_fop;
  module.btl_atomic_cswap = atomic_cswap;
  module.btl_dump = mca_btl_base_dump;
}

}  // namespace

Module& start_module(mca_btl_base_component_t& component) {
  describe_module(component);
  state = new State;
  return module;
}

int progress() {
  if (state != nullptr) mca::guarded([] { state->messenger.next_round(); });
  return 0;
}

}  // namespace sm_ll::btl
