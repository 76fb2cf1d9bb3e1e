#include "mca/runtime/datatype_release.hpp"

#include <atomic>
#include <memory>
#include <utility>

namespace sm_ll::mca {
namespace {

struct LastReference {
  ompi_datatype_t* type;
  LastReference* next;
};

std::atomic<LastReference*> waiting = nullptr;

}  // namespace

void release_quietly(ompi_datatype_t* type) {
  if (ompi_datatype_is_predefined(type)) return;
  volatile int32_t& references = type->super.super.obj_reference_count;
  for (int32_t seen = references; seen > 1;) {
    // Release: our reads of the type. Pairs with whoever drops the last reference.
    if (__atomic_compare_exchange_n(&references, &seen, seen - 1, true, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
      return;
  }
  auto* last = new LastReference{type, waiting};
  while (!waiting.compare_exchange_weak(last->next, last)) {
  }
}

void finish_datatype_releases() {
  if (waiting.load(std::memory_order_relaxed) == nullptr) return;  // A hint.
  for (LastReference* next = waiting.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<LastReference> last(std::exchange(next, next->next));
    OBJ_RELEASE(last->type);
  }
}

}  // namespace sm_ll::mca
