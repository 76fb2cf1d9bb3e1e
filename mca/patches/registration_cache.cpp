#include "mca/patches/registration_cache.hpp"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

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

bool is_ucx_loaded() {
  void* library = dlopen("libucm.so.0", RTLD_LAZY | RTLD_NOLOAD);
  if (library != nullptr) dlclose(library);
  return library != nullptr;
}

}  // namespace

uint32_t watch_heap() {
  // Without its patcher Open MPI watches nothing, and keeps no idle registrations.
  if (opal_patcher == nullptr || !is_ucx_loaded()) return 0;
  uintptr_t replaced = 0;
  const int status =
      opal_patcher->patch_symbol("sbrk", reinterpret_cast<uintptr_t>(in_place_of_sbrk), &replaced);
  return status == OPAL_SUCCESS ? 0 : MCA_RCACHE_FLAGS_CACHE_BYPASS;
}

}  // namespace sm_ll::mca
