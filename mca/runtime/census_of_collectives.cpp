// Counts the collectives that Open MPI's own components do.
#include "mca/patches/interposer.hpp"
#include "mca/runtime/census.hpp"

extern "C" mca_base_framework_t ompi_coll_base_framework;

namespace sm_ll::mca {
namespace {

using CollModule = mca_coll_base_module_t;

struct OnCollective {
  static inline thread_local int depth = 0;  // One collective may be made of others.

  static int call(size_t collective, auto original, auto... arguments) {
    if (depth++ == 0) add_to(census.stock_collectives[collective]);
    const int error = original(arguments...);
    --depth;
    return error;
  }
};

// A module's table is final only once it is enabled.
struct OnEnable {
  static int call(size_t /*label*/, auto original, CollModule* module, ompi_communicator_t* communicator) {
    const int error = original(module, communicator);
    if (error != OMPI_SUCCESS) return error;
    size_t collective = 0;
#define SM_LL_COUNT(name)                                                             \
  Interposer<&CollModule::coll_##name, OnCollective>::install(*module, collective++); \
  Interposer<&CollModule::coll_i##name, OnCollective>::install(*module, collective++);
    SM_LL_COLLECTIVES(SM_LL_COUNT)
#undef SM_LL_COUNT
    return error;
  }
};

struct OnQuery {
  static CollModule* call(size_t /*label*/, auto original, auto... arguments) {
    CollModule* module = original(arguments...);
    if (module != nullptr) Interposer<&CollModule::coll_module_enable, OnEnable>::install(*module, 0);
    return module;
  }
};

}  // namespace

void count_stock_collectives() {
  using Component = mca_coll_base_component_t;
  change_components<Component>(ompi_coll_base_framework, [](std::string_view name, Component& component) {
    // Ours, the one for a lone rank, and those that only pass a call on.
    for (const char* other : {"sm_ll", "self", "monitoring", "sync", "cuda", "accelerator"}) {
      if (name == other) return;
    }
    Interposer<&Component::collm_comm_query, OnQuery>::install(component, 0);
  });
}

}  // namespace sm_ll::mca
