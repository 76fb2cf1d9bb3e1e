#include "btl_openib/module.hpp"

#include "btl_openib/reach.hpp"
#include "mca/compat/btl.hpp"
#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/modex.hpp"
#include "mca/patches/dynamic_windows.hpp"
#include "mca/patches/truncated_get.hpp"
#include "mca/patches/window_btls.hpp"
#include "mca/patches/window_map.hpp"

namespace sm_ll::openib {
namespace {

using Module = mca_btl_base_module_t;
using Descriptor = mca_btl_base_descriptor_t;
using Callback = mca_btl_base_rdma_completion_fn_t;

Module module;
Transport* transport = nullptr;  // Not destroyed at exit(): a rank that skips MPI_Finalize says no goodbye.

// Stands for memory that no peer will address. It is pinned when a transfer starts, because only then is a
// truncated receive's true length known, and because a transfer can do without: it copies through the pool.
Handle deferred;

// Null if our port does not reach its port. Open MPI then tries another transport.
Endpoint* add_peer(opal_proc_t& process, const Address& address) {
  const Port& port = transport->port();
  const bool is_local = OPAL_PROC_ON_LOCAL_NODE(process.proc_flags);
  const std::optional<paths::PathKey> path =
      choose_path(port, address.port, [&](uint32_t interface, const Gid& source, const Gid& destination) {
        return is_local || has_ip_route(interface, source, destination);
      });
  const std::string host = mca::host_of(process);
  if (path) {
    return &transport->add_peer({process.proc_name.jobid, process.proc_name.vpid}, host,
                                {*path, address.listener});
  }
  if (!is_local && mca::is_only_network_btl("openib")) {
    mca::say_once_per_node(
        "openib: " + port.name() + " (" + to_text(port.address) + ") does not reach " + host + " (" +
        to_text(address.port) +
        "). Both ports must be on one network, and on InfiniBand one of them must be a full "
        "member of a common partition. Choose them with btl_openib_if_include and "
        "btl_openib_pkey, or add tcp to the list of BTLs.");
  }
  return nullptr;
}

int add_procs(Module* /*module*/, size_t count, opal_proc_t** processes, Endpoint** endpoints,
              opal_bitmap_t* reachable) {
  return mca::guarded([&] {
    if (reachable != nullptr) {  // as in MPI_Init, and not when a single peer is looked up
      mca::choose_window_btl_by_reach("openib");
      mca::mend_window_maps();
    }
    for (size_t index = 0; index < count; ++index) {
      opal_proc_t& process = *processes[index];
      const auto address = mca::fetch<Address>(module.btl_component->btl_version, process);
      endpoints[index] = address ? add_peer(process, *address) : nullptr;
      if (endpoints[index] != nullptr && reachable != nullptr)
        opal_bitmap_set_bit(reachable, static_cast<int>(index));
    }
    return OPAL_SUCCESS;
  });
}

// A connection ends when one of its ranks does, or needs its place.
int del_procs(Module* /*module*/, size_t /*count*/, opal_proc_t** /*processes*/, Endpoint** /*endpoints*/) {
  return OPAL_SUCCESS;
}

int finalize(Module* /*module*/) {
  return mca::guarded([] {
    transport->close();
    delete std::exchange(transport, nullptr);
    return OPAL_SUCCESS;
  });
}

Descriptor* alloc(Module* /*module*/, Endpoint* peer, uint8_t /*order*/, size_t size, uint32_t flags) {
  return mca::guarded([&]() -> Descriptor* {
    Work* work = size <= kMaxMessage ? transport->new_message(*peer, size, !mca::must_not_refuse(size, flags))
                                     : nullptr;
    if (work == nullptr) return nullptr;
    work->message.descriptor.des_flags = flags;
    return &work->message.descriptor;
  });
}

int free_descriptor(Module* /*module*/, Descriptor* descriptor) {
  transport->discard(Work::of(descriptor));
  return OPAL_SUCCESS;
}

bool is_contiguous(opal_convertor_t* convertor, size_t bytes) {
  return bytes == 0 || !mca::needs_packing(*convertor);
}

Bytes contiguous_data(opal_convertor_t* convertor, size_t bytes) {
  void* start = nullptr;
  if (bytes != 0) opal_convertor_get_current_pointer(convertor, &start);
  return {static_cast<const std::byte*>(start), bytes};
}

Descriptor* prepare_src(Module* /*module*/, Endpoint* peer, opal_convertor_t* convertor, uint8_t order,
                        size_t reserve, size_t* size, uint32_t flags) {
  *size = std::min(*size, kMaxMessage - reserve);
  const bool in_place = is_contiguous(convertor, *size) && reserve <= Message::kOwnBytes;
  Descriptor* descriptor = alloc(&module, peer, order, in_place ? reserve : reserve + *size, flags);
  if (descriptor == nullptr) return nullptr;
  mca_btl_base_segment_t* segments = descriptor->des_segments;
  if (in_place) {
    segments[1].seg_addr.pval = const_cast<std::byte*>(contiguous_data(convertor, *size).data());
    segments[1].seg_len = *size;
    descriptor->des_segment_count = 2;
  } else {
    *size = mca::pack(*convertor, {static_cast<std::byte*>(segments[0].seg_addr.pval) + reserve, *size});
    segments[0].seg_len = reserve + *size;
  }
  return descriptor;
}

int send(Module* /*module*/, Endpoint* peer, Descriptor* descriptor, mca_btl_base_tag_t tag) {
  return mca::guarded([&] {
    Work& work = Work::of(descriptor);
    work.message.tag = tag;
    const uint32_t flags = descriptor->des_flags;
    if (!transport->send(work)) return 0;
    if ((flags & MCA_BTL_DES_SEND_ALWAYS_CALLBACK) != 0 && descriptor->des_cbfunc != nullptr) {
      descriptor->des_cbfunc(&module, peer, descriptor, OPAL_SUCCESS);
    }
    if ((flags & MCA_BTL_DES_FLAGS_BTL_OWNERSHIP) != 0) transport->discard(work);
    return 1;
  });
}

int sendi(Module* /*module*/, Endpoint* peer, opal_convertor_t* convertor, void* header, size_t header_size,
          size_t payload_size, uint8_t order, uint32_t flags, mca_btl_base_tag_t tag,
          Descriptor** descriptor) {
  return mca::guarded([&] {
    const size_t size = header_size + payload_size;
    if (size <= kMaxMessage && is_contiguous(convertor, payload_size) &&
        transport->try_send(*peer, tag, {static_cast<const std::byte*>(header), header_size},
                            contiguous_data(convertor, payload_size))) {
      return OPAL_SUCCESS;
    }
    if (descriptor != nullptr) *descriptor = alloc(&module, peer, order, size, flags);
    return OPAL_ERR_OUT_OF_RESOURCE;
  });
}

Handle* register_memory(Module* /*module*/, Endpoint* /*peer*/, void* start, size_t size, uint32_t flags) {
  return mca::guarded([&] {
    // ob1 asks for both write flags for the target of a get, but never shows that handle to the peer.
    constexpr uint32_t kTargetOfGet = MCA_BTL_REG_FLAG_LOCAL_WRITE | MCA_BTL_REG_FLAG_REMOTE_WRITE;
    const uint32_t access = flags & MCA_BTL_REG_FLAG_ACCESS_ANY;
    if (access == 0 || access == MCA_BTL_REG_FLAG_LOCAL_WRITE || access == kTargetOfGet) return &deferred;
    if (access == MCA_BTL_REG_FLAG_ACCESS_ANY) mca::note_window_memory(start);
    Handle* handle = transport->pin(start, size, access);
    // Without a handle ob1 sends the message in pieces, but osc/rdma may try again for ever.
    if (handle == nullptr && access == MCA_BTL_REG_FLAG_ACCESS_ANY) transport->fail_to_pin(size, errno);
    const bool holds_regions = access == MCA_BTL_REG_FLAG_ACCESS_ANY && mca::is_creating_dynamic_window();
    return holds_regions ? &Registrar::marked(*handle) : handle;
  });
}

int deregister_memory(Module* /*module*/, Handle* handle) {
  if (handle != &deferred) transport->unpin(*handle);
  return OPAL_SUCCESS;
}

int start(Channel& channel, ibv_wr_opcode opcode, Transfer transfer) {
  return mca::guarded([&] {
    const Handle* given = transfer.requester.local_handle;
    if (given != nullptr && given != &deferred) {
      transfer.registration = given;
    } else if (transfer.size > kMaxMessage / 2) {  // Less is cheaper to copy than to pin.
      const uint32_t access = opcode == IBV_WR_RDMA_WRITE ? 0 : MCA_BTL_REG_FLAG_LOCAL_WRITE;
      transfer.registration = transport->pin(transfer.local, transfer.size, access);
    }
    transport->start(channel, opcode, transfer);
    return OPAL_SUCCESS;
  });
}

Transfer transfer_of(void* local, uint64_t remote, const Handle* remote_handle, size_t size,
                     Requester requester) {
  return {static_cast<std::byte*>(local), remote, remote_handle->remote_key, size, requester};
}

int put(Module* /*module*/, Endpoint* peer, void* local, uint64_t remote, Handle* local_handle,
        Handle* remote_handle, size_t size, int /*flags*/, int /*order*/, Callback callback, void* context,
        void* data) {
  if (transport->windows_are_backed_up(*peer)) return OPAL_ERR_OUT_OF_RESOURCE;
  return start(peer->windows, IBV_WR_RDMA_WRITE,
               transfer_of(local, remote, remote_handle, size, {callback, local_handle, context, data}));
}

int get(Module* /*module*/, Endpoint* peer, void* local, uint64_t remote, Handle* local_handle,
        Handle* remote_handle, size_t size, int /*flags*/, int /*order*/, Callback callback, void* context,
        void* data) {
  const mca::GetCall call{&module, local, size, callback, data};
  const bool for_window = !mca::is_for_ob1(call);
  if (for_window) {
    if (transport->windows_are_backed_up(*peer)) return OPAL_ERR_OUT_OF_RESOURCE;
    if (remote_handle->holds_regions != 0) mca::note_window_get({peer, remote}, size);
  }
  return start(for_window ? peer->windows : peer->messages, IBV_WR_RDMA_READ,
               transfer_of(local, remote, remote_handle, mca::writable_bytes(call),
                           {callback, local_handle, context, data}));
}

// A device works on aligned 64-bit integers. For anything else osc/rdma gets and puts under its own lock.
bool suits_device(uint64_t remote, int flags) { return flags == 0 && remote % sizeof(uint64_t) == 0; }

int fetch_and_op(Module* /*module*/, Endpoint* peer, void* local, uint64_t remote, Handle* local_handle,
                 Handle* remote_handle, mca_btl_base_atomic_op_t operation, uint64_t operand, int flags,
                 int /*order*/, Callback callback, void* context, void* data) {
  if (operation != MCA_BTL_ATOMIC_ADD || !suits_device(remote, flags)) return OPAL_ERR_NOT_SUPPORTED;
  Transfer add =
      transfer_of(local, remote, remote_handle, sizeof operand, {callback, local_handle, context, data});
  add.operand = operand;
  if (remote_handle->holds_regions != 0) add.hidden_bits = mca::bits_to_hide({peer, remote}, operand);
  return start(peer->windows, IBV_WR_ATOMIC_FETCH_AND_ADD, add);
}

// osc/rdma unlocks with this, from inside callbacks. Without it, it would fetch into its staging buffer, and
// wait there for ever if that is full and the interrupted call holds a part.
int atomic_op(Module* /*module*/, Endpoint* peer, uint64_t remote, Handle* remote_handle,
              mca_btl_base_atomic_op_t operation, uint64_t operand, int flags, int order, Callback callback,
              void* context, void* data) {
  static uint64_t unread;  // written under the link table's lock
  return fetch_and_op(&module, peer, &unread, remote, nullptr, remote_handle, operation, operand, flags,
                      order, callback, context, data);
}

int compare_and_swap(Module* /*module*/, Endpoint* peer, void* local, uint64_t remote, Handle* local_handle,
                     Handle* remote_handle, uint64_t expected, uint64_t value, int flags, int /*order*/,
                     Callback callback, void* context, void* data) {
  if (!suits_device(remote, flags)) return OPAL_ERR_NOT_SUPPORTED;
  if (remote_handle->holds_regions != 0) mca::note_compare_and_swap({peer, remote}, expected, value);
  Transfer swap =
      transfer_of(local, remote, remote_handle, sizeof value, {callback, local_handle, context, data});
  swap.operand = expected;
  swap.replacement = value;
  return start(peer->windows, IBV_WR_ATOMIC_CMP_AND_SWP, swap);
}

void describe_module(mca_btl_base_component_t& component, const Port& port) {
  module = {};
  module.btl_component = &component;
  module.btl_eager_limit = kMaxMessage;
  module.btl_rndv_eager_limit = kMaxMessage;
  module.btl_max_send_size = kMaxMessage;
  module.btl_min_rdma_pipeline_size = SIZE_MAX;  // Large messages are fetched whole, never put.
  module.btl_rdma_pipeline_frag_size = SIZE_MAX;
  module.btl_get_limit = SIZE_MAX;
  module.btl_put_limit = SIZE_MAX;
  // A put's source is copied or pinned in start(), so osc/rdma need not stage it first.
  module.btl_put_local_registration_threshold = SIZE_MAX;
  module.btl_exclusivity = MCA_BTL_EXCLUSIVITY_DEFAULT;
  // Only for ranking: a window takes the lowest latency that reaches all its ranks, so a node's BTL must win.
  module.btl_latency = 50;
  module.btl_bandwidth = 800;
  module.btl_flags = MCA_BTL_FLAGS_SEND | MCA_BTL_FLAGS_SEND_INPLACE | MCA_BTL_FLAGS_RDMA;
  // A put calls back on the completion of its last write, which the target's device has acknowledged.
  module.btl_flags |= mca::kFlagsOfRemoteCompletion;
  if (port.has_atomics) {
    module.btl_flags |= MCA_BTL_FLAGS_ATOMIC_FOPS | MCA_BTL_FLAGS_ATOMIC_OPS;
    module.btl_atomic_flags = MCA_BTL_ATOMIC_SUPPORTS_ADD | MCA_BTL_ATOMIC_SUPPORTS_CSWAP;
  }
  module.btl_registration_handle_size = kPublicHandleBytes;

  module.btl_add_procs = add_procs;
  module.btl_del_procs = del_procs;
  module.btl_finalize = finalize;
  module.btl_alloc = alloc;
  module.btl_free = free_descriptor;
  module.btl_prepare_src = prepare_src;
  module.btl_send = send;
  module.btl_sendi = sendi;
  module.btl_put = put;
  module.btl_get = get;
  module.btl_atomic_op = atomic_op;
  module.btl_atomic_fop = fetch_and_op;
  module.btl_atomic_cswap = compare_and_swap;
  module.btl_register_mem = register_memory;
  module.btl_deregister_mem = deregister_memory;
  module.btl_dump = mca_btl_base_dump;
}

}  // namespace

std::variant<Module*, std::string> start_module(mca_btl_base_component_t& component, const Port& port,
                                                const ConnectorSettings& settings, size_t buffer_bytes) {
  describe_module(component, port);
  auto started = std::make_unique<Transport>(module, port, buffer_bytes);
  if (Obstacle obstacle = started->open(settings)) return *obstacle;
  mca::publish(component.btl_version, started->address());

  transport = started.release();
  return &module;
}

int progress() {
  return mca::guarded([] { return transport != nullptr ? transport->progress() : 0; });
}

}  // namespace sm_ll::openib
