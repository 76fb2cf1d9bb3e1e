// Registers the user's memory with the device, through Open MPI's registration cache.
#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>

#include "btl_openib/verbs.hpp"
#include "mca/compat/open_mpi.hpp"
#include "mca/patches/registration_cache.hpp"

// Open MPI copies the leading kPublicHandleBytes to the peer.
struct mca_btl_base_registration_handle_t {
  uint32_t remote_key;
  uint32_t holds_regions;  // osc/rdma's own state of a dynamic window: see mca/patches/dynamic_windows.hpp
  uint32_t local_key;
  mca_rcache_base_registration_t* entry;
};

namespace sm_ll::openib {

using Handle = mca_btl_base_registration_handle_t;
inline constexpr size_t kPublicHandleBytes = 8;

// Thread-safe.
class Registrar {
 public:
  [[nodiscard]] Obstacle start(ibv_pd* domain);

  // `access` holds MCA_BTL_REG_FLAG bits. Null, with errno set, if the pages cannot be pinned.
  Handle* acquire(void* start, size_t bytes, uint32_t access);
  void release(const Handle& handle);

  // A handle of the same registration with `holds_regions` set. Release either one.
  static Handle& marked(const Handle& handle);

  // Unpins all idle registrations. False if there were none.
  bool evict_idle();

 private:
  bool evict_idle_locked();
  static int pin(void* self, void* start, size_t bytes, mca_rcache_base_registration_t* entry);
  static int unpin(void* self, mca_rcache_base_registration_t* entry);
  static void destroy_cache(mca_rcache_base_module_t* cache);

  ibv_pd* domain_ = nullptr;
  int last_error_ = 0;
  std::mutex mutex_;  // The cache's look-up can race with its own eviction.
  Owned<mca_rcache_base_module_t, destroy_cache> cache_;
  std::optional<mca::MemoryWatch> watch_;
};

}  // namespace sm_ll::openib
