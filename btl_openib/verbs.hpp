// Owners of verbs and rdma_cm objects, and their calls' errors as exceptions.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <memory>
#include <system_error>

namespace sm_ll::openib {

template <auto Release>
struct Releaser {
  template <class Object>
  void operator()(Object* object) const {
    Release(object);
  }
};

template <class Object, auto Release>
using Owned = std::unique_ptr<Object, Releaser<Release>>;

inline void destroy_id_and_queue_pair(rdma_cm_id* id) {
  if (id->qp != nullptr) rdma_destroy_qp(id);
  rdma_destroy_id(id);
}

using ProtectionDomain = Owned<ibv_pd, ibv_dealloc_pd>;
using CompletionQueue = Owned<ibv_cq, ibv_destroy_cq>;
using SharedReceiveQueue = Owned<ibv_srq, ibv_destroy_srq>;
using MemoryRegion = Owned<ibv_mr, ibv_dereg_mr>;
using EventChannel = Owned<rdma_event_channel, rdma_destroy_event_channel>;
using ConnectionId = Owned<rdma_cm_id, destroy_id_and_queue_pair>;

// Verbs calls return an errno; rdma_cm calls return -1 and set it.
inline void check(int status, const char* call) {
  if (status != 0) throw std::system_error(status > 0 ? status : errno, std::generic_category(), call);
}

template <class Object>
Object* made(Object* object, const char* call) {
  check(object == nullptr ? -1 : 0, call);
  return object;
}

}  // namespace sm_ll::openib
