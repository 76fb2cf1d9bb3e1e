// The BTL component sm_ll: its parameters and its start.
#include <cstdlib>

#include "btl_sm/module.hpp"
#include "btl_sm/report.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/parameter.hpp"
#include "mca/compat/version.hpp"

extern "C" [[gnu::visibility("default")]] mca_btl_base_component_t mca_btl_sm_ll_component;

namespace sm_ll::btl {
namespace {

using mca::Parameter;

Parameter memory_per_rank = Parameter::number(
    "memory_per_rank", "0", kMinBytesPerRank, kMaxBytesPerRank,
    "Bytes of shared memory per rank, for messages and collectives together. 0 means 448 KiB, or more above "
    "256 ranks.");
Parameter fast_boxes = Parameter::number("fast_boxes", "32", 0, kMaxBoxes,
                                         "The most peers that get a ring of their own to a rank.");
Parameter single_copy =
    Parameter::flag("single_copy", true, "Let the kernel copy between ranks where it is allowed and faster.");
Parameter report = Parameter::flag("report", false, "Print each rank's counters at MPI_Finalize.");

int declare() {
  return mca::guarded([] {
    if (mca::steps_aside(mca_btl_sm_ll_component.btl_version)) return OPAL_ERR_NOT_AVAILABLE;
    for (Parameter* parameter : {&memory_per_rank, &fast_boxes, &single_copy, &report}) {
      parameter->declare(mca_btl_sm_ll_component.btl_version);
    }
    declare_counters(mca_btl_sm_ll_component.btl_version);
    return OPAL_SUCCESS;
  });
}

mca_btl_base_module_t** init(int* count, bool, bool has_threads) {
  return mca::guarded([&] {
    Options options{{}, single_copy.is_on(), has_threads, report.is_on()};
    options.node.bytes_per_rank = memory_per_rank.value();
    options.node.boxes = static_cast<uint32_t>(fast_boxes.value());
    auto** modules = static_cast<mca_btl_base_module_t**>(std::malloc(sizeof(void*)));  // Open MPI frees it.
    if (modules == nullptr) throw std::bad_alloc();
    modules[0] = &start_module(mca_btl_sm_ll_component, std::move(options));
    *count = 1;
    return modules;
  });
}

}  // namespace
}  // namespace sm_ll::btl

mca_btl_base_component_t mca_btl_sm_ll_component = [] {
  mca_btl_base_component_t component{};
  component.btl_version = {MCA_BTL_DEFAULT_VERSION("sm_ll")};
  component.btl_version.mca_register_component_params = sm_ll::btl::declare;
  component.btl_init = sm_ll::btl::init;
  component.btl_progress = sm_ll::btl::progress;
  return component;
}();
