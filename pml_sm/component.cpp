// The PML component sm_ll. It never wins the selection, since the network's PML would then be closed. It puts
// the lane in front of the winner.
#include "mca/compat/identity.hpp"
#include "mca/compat/instance.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/parameter.hpp"
#include "mca/compat/version.hpp"
#include "mca/patches/pml_choice.hpp"
#include "mca/runtime/agreement.hpp"
#include "pml_sm/lane.hpp"

extern "C" [[gnu::visibility("default")]] mca_pml_base_component_t mca_pml_sm_ll_component;

namespace sm_ll::lane {
namespace {

using mca::Parameter;

Parameter enable = Parameter::flag("enable", true, "Match messages within a node, past the network's PML.");
Parameter unexpected_limit =
    Parameter::number("unexpected_limit", "512K", 4096, uint64_t{1} << 40,
                      "Bytes of unexpected messages that a rank holds before senders must keep their data.");
Parameter stall_seconds =
    Parameter::number("stall_seconds", "3", 1, 86400,
                      "How long a rank polls at that limit, with no progress, before raising it.");

mca_pml_base_component_finalize_fn_t finalize_network = nullptr;

// A wrapper such as monitoring must see every message. Once it is in place, it has another name.
bool is_network_plain() {
  const std::string_view network = mca::selected_pml();
  return (network == "ob1" || network == "ucx" || network == "cm") && !mca::is_monitoring_offered();
}

void install_if_agreed() {
  if (!is_network_plain() || !mca::lane_is_agreed()) return;
  install_lane(*mca::Runtime::get(), {unexpected_limit.value(), std::chrono::seconds(stall_seconds.value())});
}

int end_runtime() {
  const int error = finalize_network();
  mca::guarded(mca::Runtime::end);
  return error;
}

int declare() {
  return mca::guarded([] {
    if (mca::steps_aside(mca_pml_sm_ll_component.pmlm_version)) return OMPI_ERR_NOT_AVAILABLE;
    for (Parameter* parameter : {&enable, &unexpected_limit, &stall_seconds}) {
      parameter->declare(mca_pml_sm_ll_component.pmlm_version);
    }
    return OMPI_SUCCESS;
  });
}

int open() {
  mca::guarded([] {
    mca::offer_pmls_behind_ours();
    if (mca::Runtime::get() != nullptr || !mca::user_names_our_pml()) return;
    mca::declare_settings();
    mca::Runtime::start(false);
  });
  mca::make_wish(mca::Part::lane, [] { return enable.is_on(); });
  return OMPI_SUCCESS;
}

// Right after the selection.
int close() {
  mca::Runtime* runtime = mca::Runtime::get();
  if (runtime == nullptr) return OMPI_SUCCESS;
  if (!is_network_plain()) mca::make_wish(mca::Part::lane, [] { return false; });
  runtime->on_join = install_if_agreed;
  runtime->join_at_first_add_procs();
  if (!runtime->node.record().has_btl)
    finalize_network = std::exchange(mca_pml_base_selected_component.pmlm_finalize, end_runtime);
  return OMPI_SUCCESS;
}

}  // namespace
}  // namespace sm_ll::lane

mca_pml_base_component_t mca_pml_sm_ll_component = [] {
  mca_pml_base_component_t component{};
  component.pmlm_version = sm_ll::mca::pml_identity();
  component.pmlm_version.mca_register_component_params = sm_ll::lane::declare;
  component.pmlm_version.mca_open_component = sm_ll::lane::open;
  component.pmlm_version.mca_close_component = sm_ll::lane::close;
  return component;
}();
