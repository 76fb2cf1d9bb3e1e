#include "btl_openib/registrar.hpp"

#include "btl_openib/counters.hpp"

namespace sm_ll::openib {
namespace {

// The cache allocates these, and knows only the first member.
struct Entry {
  mca_rcache_base_registration_t cached;
  ibv_mr* region;
  Handle handle;
  Handle marked_handle;  // A user's window may share these pages, and so the entry.
};

Entry& entry_of(mca_rcache_base_registration_t* cached) { return *reinterpret_cast<Entry*>(cached); }

unsigned verbs_access(int32_t access) {
  unsigned flags = 0;
  if ((access & MCA_RCACHE_ACCESS_LOCAL_WRITE) != 0) flags |= IBV_ACCESS_LOCAL_WRITE;
  if ((access & MCA_RCACHE_ACCESS_REMOTE_READ) != 0) flags |= IBV_ACCESS_REMOTE_READ;
  if ((access & MCA_RCACHE_ACCESS_REMOTE_WRITE) != 0)
    flags |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
  if ((access & MCA_RCACHE_ACCESS_REMOTE_ATOMIC) != 0)
    flags |= IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE;
  // A window's owner sees no completion for a peer's writes, so those must land in order.
  if ((flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) == 0)
    flags |= IBV_ACCESS_RELAXED_ORDERING;
  return flags;
}

}  // namespace

Obstacle Registrar::start(ibv_pd* domain) {
  domain_ = domain;
  mca_rcache_base_resources_t resources{const_cast<char*>("sm_ll.openib"), this, sizeof(Entry), pin, unpin};
  cache_.reset(mca_rcache_base_module_create("grdma", this, &resources));
  if (!cache_) return "Open MPI's registration cache (rcache grdma) is missing or excluded";
  watch_.emplace(*cache_);
  return {};
}

Handle* Registrar::acquire(void* start, size_t bytes, uint32_t access) {
  const std::scoped_lock lock(mutex_);
  if (watch_->has_lapsed()) evict_idle_locked();
  mca_rcache_base_registration_t* cached = nullptr;
  const auto try_register = [&] {
    last_error_ = 0;
    return cache_->rcache_register(cache_.get(), start, bytes, watch_->registration_flags(),
                                   static_cast<int32_t>(access), &cached) == OPAL_SUCCESS;
  };
  if (!try_register() && (last_error_ != ENOMEM || !evict_idle_locked() || !try_register())) {
    errno = last_error_;
    return nullptr;
  }
  return &entry_of(cached).handle;
}

void Registrar::release(const Handle& handle) {
  const std::scoped_lock lock(mutex_);
  cache_->rcache_deregister(cache_.get(), handle.entry);
}

Handle& Registrar::marked(const Handle& handle) { return entry_of(handle.entry).marked_handle; }

bool Registrar::evict_idle() {
  const std::scoped_lock lock(mutex_);
  return evict_idle_locked();
}

// Not by rcache_evict: it would free an entry twice if another thread unmapped those pages meanwhile.
bool Registrar::evict_idle_locked() {
  const size_t before = counters.registered_bytes;
  cache_->rcache_invalidate_range(cache_.get(), nullptr, SIZE_MAX);
  // The cache unpins what is invalid at the start of any registration.
  mca_rcache_base_registration_t* any = nullptr;
  if (cache_->rcache_register(cache_.get(), this, 1, MCA_RCACHE_FLAGS_CACHE_BYPASS, 0, &any) ==
      OPAL_SUCCESS) {
    cache_->rcache_deregister(cache_.get(), any);
  }
  return counters.registered_bytes < before;
}

int Registrar::pin(void* self, void* start, size_t bytes, mca_rcache_base_registration_t* entry) {
  auto& registrar = *static_cast<Registrar*>(self);
  ibv_mr* region = ibv_reg_mr(registrar.domain_, start, bytes, verbs_access(entry->access_flags));
  if (region == nullptr) {
    registrar.last_error_ = errno;
    return OPAL_ERROR;  // OPAL_ERR_OUT_OF_RESOURCE would make the cache call rcache_evict.
  }
  entry_of(entry).region = region;
  entry_of(entry).handle = {region->rkey, 0, region->lkey, entry};
  entry_of(entry).marked_handle = {region->rkey, 1, region->lkey, entry};
  counters.registered_bytes += bytes;
  return OPAL_SUCCESS;
}

int Registrar::unpin(void* /*self*/, mca_rcache_base_registration_t* entry) {
  counters.registered_bytes -= entry_of(entry).region->length;
  return ibv_dereg_mr(entry_of(entry).region) == 0 ? OPAL_SUCCESS : OPAL_ERROR;
}

void Registrar::destroy_cache(mca_rcache_base_module_t* cache) { mca_rcache_base_module_destroy(cache); }

}  // namespace sm_ll::openib
