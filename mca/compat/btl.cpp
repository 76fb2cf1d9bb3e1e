#include "mca/compat/btl.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <string_view>

#include "ompi/mca/bml/bml.h"
#include "ompi/mca/pml/base/pml_base_request.h"

namespace sm_ll::mca {
namespace {

// The leading fields of the record that ob1 passes to a get's callback. Its header is not installed, so
// every use first checks the fields whose values we know.
struct Ob1Transfer {
  opal_free_list_item_t item;
  const mca_bml_base_btl_t* route;
  uint64_t header[OPAL_MAJOR_VERSION < 5 ? 7 : 10];
  int state;
  size_t length;
  size_t remaining;
  const mca_pml_base_request_t* request;
  uint32_t retries;
  void* callback;
  uint64_t offset;
  void* local_address;
};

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

// Open MPI 5 has osc/rdma in the same library as ob1. Whatever either passes is an object with a class.
bool is_ob1_transfer(const void* object) {
  return OPAL_MAJOR_VERSION < 5 || static_cast<const opal_object_t*>(object)->obj_class->cls_name ==
                                       std::string_view("mca_pml_ob1_rdma_frag_t");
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
  if (!is_for_ob1(get)) return get.size;
  const auto& transfer = *static_cast<const Ob1Transfer*>(get.callback_data);
  const size_t capacity = transfer.request->req_count * transfer.request->req_datatype->super.size;
  return std::min(get.size, capacity - std::min<size_t>(transfer.offset, capacity));
}

}  // namespace sm_ll::mca
