#include "mca/patches/registration_cache.hpp"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

extern "C" {
#include "opal/mca/patcher/patcher.h"
}

namespace sm_ll::mca {
namespace {

// Returns sbrk's pointer as an integer. It runs inside malloc.
[[gnu::noinline]] intptr_t move_break(intptr_t increment) {
  const intptr_t before = syscall(SYS_brk, 0);
  if (increment == 0) return before;
  intptr_t after = 0;
  if (__builtin_add_overflow(before, increment, &after) || after < 0) {
    errno = ENOMEM;
    return -1;
  }
  return brk(reinterpret_cast<void*>(after)) == 0 ? before : -1;
}

intptr_t in_place_of_sbrk(intptr_t increment) {
  OPAL_PATCHER_BEGIN;
  const intptr_t before = move_break(increment);
  OPAL_PATCHER_END;
  return before;
}

// Null if that library is not loaded.
void* symbol_of(const char* library_name, const char* name) {
  void* library = dlopen(library_name, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return nullptr;
  void* symbol = dlsym(library, name);
  dlclose(library);
  return symbol;
}

// As UCX's ucm/api/ucm.h has them.
constexpr int kUnmappedEvent = 1 << 17;
struct Unmapped {
  void* start;
  size_t bytes;
};
using Handler = void (*)(int type, const Unmapped* event, void* argument);
using Subscribe = int8_t (*)(int events, int priority, Handler handler, void* argument);
using Unsubscribe = void (*)(int events, Handler handler, void* argument);

Subscribe ucx_subscription() {
  return reinterpret_cast<Subscribe>(symbol_of("libucm.so.0", "ucm_set_event_handler"));
}

// Not through Open MPI's hooks, which may pass the event back to UCX.
void pass_on(int /*type*/, const Unmapped* event, void* argument) {
  auto* cache = static_cast<mca_rcache_base_module_t*>(argument);
  if (event->bytes != 0) cache->rcache_invalidate_range(cache, event->start, event->bytes);
}

}  // namespace

MemoryWatch::MemoryWatch(mca_rcache_base_module_t& cache)
    : cache_(cache), munmap_(static_cast<const Code*>(symbol_of(LIBC_SO, "munmap"))), known_code_(*munmap_) {
  // Without its patcher Open MPI watches nothing, and keeps no idle registrations.
  if (opal_patcher == nullptr || ucx_subscription() == nullptr) return;
  uintptr_t replaced = 0;
  if (opal_patcher->patch_symbol("sbrk", reinterpret_cast<uintptr_t>(in_place_of_sbrk), &replaced) !=
      OPAL_SUCCESS) {
    flags_ = MCA_RCACHE_FLAGS_CACHE_BYPASS;
  }
}

MemoryWatch::~MemoryWatch() {
  if (!hears_ucx_) return;
  const auto unsubscribe = reinterpret_cast<Unsubscribe>(symbol_of("libucm.so.0", "ucm_unset_event_handler"));
  if (unsubscribe != nullptr) unsubscribe(kUnmappedEvent, pass_on, &cache_);
}

bool MemoryWatch::has_lapsed() {
  if (*munmap_ == known_code_) return false;
  const Subscribe subscribe = ucx_subscription();
  if (subscribe == nullptr || std::exchange(hears_ucx_, true) ||
      subscribe(kUnmappedEvent, 0, pass_on, &cache_) != 0) {
    flags_ = MCA_RCACHE_FLAGS_CACHE_BYPASS;
  }
  known_code_ = *munmap_;
  return true;
}

}  // namespace sm_ll::mca
