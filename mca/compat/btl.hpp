// The parts of the BTL interface that differ between Open MPI versions.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "mca/compat/open_mpi.hpp"

namespace sm_ll::mca {

// Hands a received message to the layer that registered its tag. That layer calls back into the BTL.
inline void deliver(mca_btl_base_module_t& module, [[maybe_unused]] mca_btl_base_endpoint_t* endpoint,
                    mca_btl_base_tag_t tag, std::span<const std::byte> message) {
  mca_btl_base_segment_t segment;
  segment.seg_addr.pval = const_cast<std::byte*>(message.data());
  segment.seg_len = message.size();
  const mca_btl_active_message_callback_t& receiver = mca_btl_base_active_message_trigger[tag];
#if OPAL_MAJOR_VERSION < 5
  mca_btl_base_descriptor_t descriptor;
  descriptor.des_segments = &segment;
  descriptor.des_segment_count = 1;
  receiver.cbfunc(&module, tag, &descriptor, receiver.cbdata);
#else
  const mca_btl_base_receive_descriptor_t descriptor{endpoint, &segment, 1, tag, receiver.cbdata};
  receiver.cbfunc(&module, &descriptor);
#endif
}

// Open MPI 5 answers emulated window operations on the endpoint that they came with.
inline constexpr bool kDeliveryNeedsEndpoint = OPAL_MAJOR_VERSION >= 5;

// False if the data is one run of bytes that the CPU can read.
inline bool needs_packing(const opal_convertor_t& convertor) {
#if OPAL_MAJOR_VERSION >= 5
  if (opal_convertor_on_device(&convertor) != 0) return true;
#endif
  return opal_convertor_need_buffers(&convertor) != 0;
}

// Packs at most to.size() bytes and returns how many: a convertor stops at the edge of an element.
inline size_t pack(opal_convertor_t& convertor, std::span<std::byte> to) {
  iovec piece{to.data(), to.size()};
  uint32_t pieces = 1;
  size_t packed = to.size();
  opal_convertor_pack(&convertor, &piece, &pieces, &packed);
  return packed;
}

// For the btl_flags of a BTL whose puts have taken effect when they call back. Without it, osc/rdma of
// Open MPI 5 emulates windows over messages.
#if OPAL_MAJOR_VERSION < 5
inline constexpr uint32_t kFlagsOfRemoteCompletion = 0;
#else
inline constexpr uint32_t kFlagsOfRemoteCompletion = MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;
#endif

// The same, if its atomics also mix with the CPU's. osc/rdma looks in btl_flags for this atomic flag.
inline constexpr uint32_t kFlagsOfCoherentMemory = kFlagsOfRemoteCompletion | MCA_BTL_ATOMIC_SUPPORTS_GLOB;

// For its btl_atomic_flags. Open MPI 4 counts a BTL with this flag as reaching one more rank, itself, and
// would give one that does reach itself a window with one remote rank.
inline constexpr uint32_t kAtomicFlagsOfCoherentMemory =
    OPAL_MAJOR_VERSION < 5 ? 0 : MCA_BTL_ATOMIC_SUPPORTS_GLOB;

// On a window from MPI_Win_allocate, Open MPI 4.1 gives a local peer's endpoint with an address of our own
// process. Refused, it takes the window's lock instead; with the flags above that needs no BTL.
inline bool can_trust_compare_and_swap(const opal_proc_t* target) {
  return OPAL_MAJOR_VERSION >= 5 || !OPAL_PROC_ON_LOCAL_NODE(target->proc_flags);
}

}  // namespace sm_ll::mca
