// Counts the one-sided calls that move data, by the component that serves their window.
#include <algorithm>

#include "mca/patches/interposer.hpp"
#include "mca/runtime/census.hpp"
#include "mca/runtime/runtime.hpp"
#include "ompi/mca/osc/base/base.h"
#include "ompi/win/win.h"

namespace sm_ll::mca {
namespace {

using WindowModule = ompi_osc_base_module_t;

uint64_t work_done() {
  return peek(counters.box_sends) + peek(counters.list_sends) + peek(counters.self_sends) +
         peek(counters.single_copy_bytes) + peek(counters.deferred_controls);
}

// osc/rdma decides for each call whether it needs a BTL.
struct OnTransfer {
  static int call(size_t component, auto original, auto... arguments) {
    const uint64_t before = work_done();
    const int error = original(arguments...);
    add_to(census.one_sided[component].calls);
    if (work_done() != before) add_to(census.one_sided[component].through_us);
    return error;
  }
};

template <auto... kMembers>
void count_calls_of(WindowModule& module, size_t component) {
  (Interposer<kMembers, OnTransfer>::install(module, component), ...);
}

struct OnSelect {
  static int call(size_t component, auto original, ompi_win_t* window, auto... arguments) {
    const int error = original(window, arguments...);
    if (error != OMPI_SUCCESS) return error;
    count_calls_of<&WindowModule::osc_put, &WindowModule::osc_get, &WindowModule::osc_accumulate,
                   &WindowModule::osc_get_accumulate, &WindowModule::osc_fetch_and_op,
                   &WindowModule::osc_compare_and_swap, &WindowModule::osc_rput, &WindowModule::osc_rget,
                   &WindowModule::osc_raccumulate, &WindowModule::osc_rget_accumulate>(*window->w_osc_module,
                                                                                       component);
    return error;
  }
};

}  // namespace

void count_one_sided_calls() {
  using Component = ompi_osc_base_component_t;
  change_components<Component>(ompi_osc_base_framework, [](std::string_view name, Component& component) {
    if (name == "monitoring") return;  // It passes the window on to one of the others.
    const auto& known = Census::kWindowComponents;
    const auto index = static_cast<size_t>(std::find(known.begin(), known.end() - 1, name) - known.begin());
    Interposer<&Component::osc_select, OnSelect>::install(component, index);
  });
}

}  // namespace sm_ll::mca
