#include "mca/patches/truncated_get.hpp"

#include <dlfcn.h>

#include <atomic>

#include "mca/compat/ob1.hpp"

namespace sm_ll::mca {
namespace {

const void* library_of(const void* code) {
  Dl_info info{};
  return dladdr(code, &info) != 0 ? info.dli_fbase : nullptr;
}

// ob1 has one callback for all its gets, in the library that holds its component.
bool is_in_ob1(mca_btl_base_rdma_completion_fn_t callback) {
  // Relaxed: each is a cache of a pure function.
  static std::atomic<mca_btl_base_rdma_completion_fn_t> known_inside;
  static std::atomic<mca_btl_base_rdma_completion_fn_t> known_outside;
  if (callback == known_inside.load(std::memory_order_relaxed)) return true;
  if (callback == known_outside.load(std::memory_order_relaxed)) return false;
  const void* ob1 = dlsym(RTLD_DEFAULT, "mca_pml_ob1_component");
  const bool inside =
      ob1 != nullptr && library_of(reinterpret_cast<const void*>(callback)) == library_of(ob1);
  (inside ? known_inside : known_outside).store(callback, std::memory_order_relaxed);
  return inside;
}

}  // namespace

bool is_for_ob1(const GetCall& get) {
  if (get.callback_data == nullptr || !is_in_ob1(get.callback) || !is_ob1_transfer(get.callback_data))
    return false;
  const auto& transfer = *static_cast<const Ob1Transfer*>(get.callback_data);
  return transfer.length == get.size && transfer.local_address == get.local_address &&
         transfer.route->btl == get.module;
}

size_t writable_bytes(const GetCall& get) {
  return is_for_ob1(get) ? static_cast<const Ob1Transfer*>(get.callback_data)->bytes_that_fit() : get.size;
}

}  // namespace sm_ll::mca
