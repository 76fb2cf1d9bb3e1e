// Owners of verbs and rdma_cm objects, and their calls' errors.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cerrno>
#include <memory>
#include <optional>
#include <string>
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
using CompletionChannel = Owned<ibv_comp_channel, ibv_destroy_comp_channel>;
using CompletionQueue = Owned<ibv_cq, ibv_destroy_cq>;
using SharedReceiveQueue = Owned<ibv_srq, ibv_destroy_srq>;
using MemoryRegion = Owned<ibv_mr, ibv_dereg_mr>;
using EventChannel = Owned<rdma_event_channel, rdma_destroy_event_channel>;
using ConnectionId = Owned<rdma_cm_id, destroy_id_and_queue_pair>;

// Why a port cannot be used. No exception: a job can do without the port, and a C program that was built with
// AddressSanitizer dies of any throw.
using Obstacle = std::optional<std::string>;

inline std::string failure_of(const char* call, int error) {
  return std::string(call) + ": " + std::generic_category().message(error);
}

// For errors that end the job. Verbs calls return an errno; rdma_cm calls return -1 and set it.
inline void check(int status, const char* call) {
  if (status != 0) throw std::system_error(status > 0 ? status : errno, std::generic_category(), call);
}

template <class Object>
Object* made(Object* object, const char* call) {
  check(object == nullptr ? -1 : 0, call);
  return object;
}

inline ConnectionId new_id(rdma_event_channel* channel, void* context) {
  rdma_cm_id* id = nullptr;
  check(rdma_create_id(channel, &id, context, RDMA_PS_TCP), "rdma_create_id");
  return ConnectionId(id);
}

template <class Value>
void set_option(rdma_cm_id& id, int level, int name, Value value) {
  check(rdma_set_option(&id, level, name, &value, sizeof value), "rdma_set_option");
}

}  // namespace sm_ll::openib
