// The PML component sm_ll. It never wins the selection, since ob1 would then be closed. When it is closed
// itself, it puts the lane in front of the winner.
#include <string_view>

#include "mca/compat/identity.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/parameter.hpp"
#include "mca/compat/version.hpp"
#include "pml_sm/request.hpp"

extern "C" [[gnu::visibility("default")]] mca_pml_base_component_t mca_pml_sm_ll_component;

namespace sm_ll::lane {
namespace {

using mca::Parameter;

Parameter enable = Parameter::flag("enable", true, "Match messages between ranks of one node past ob1.");
Parameter unexpected_limit =
    Parameter::number("unexpected_limit", "512K", 4096, uint64_t{1} << 40,
                      "Bytes of unexpected messages that a rank holds before senders must keep their data.");
Parameter stall_seconds =
    Parameter::number("stall_seconds", "3", 1, 86400,
                      "How long a rank polls at that limit, with no progress, before raising it.");

mca_pml_base_module_add_comm_fn_t wrapped_add_comm = nullptr;

// Another PML, or a wrapper such as monitoring that must see every message, has another name.
bool is_ob1_selected() {
  return std::string_view(mca_pml_base_selected_component.pmlm_version.mca_component_name) == "ob1";
}

// By the first communicator every wrapper is in place, and the node's ranks have read each other's records.
int add_first_comm(ompi_communicator_t* communicator) {
  if (mca_pml.pml_add_comm != add_first_comm) return wrapped_add_comm(communicator);
  mca_pml.pml_add_comm = wrapped_add_comm;
  mca::guarded([] {
    mca::Runtime& runtime = *mca::Runtime::get();
    if (!is_ob1_selected() || !runtime.node.has_joined() ||
        !runtime.all_local_ranks(&ModexRecord::wants_lane))
      return;
    const UnexpectedLimitSettings ceiling{unexpected_limit.value(),
                                          std::chrono::seconds(stall_seconds.value())};
    if (the_lane != nullptr) Contexts::clear();  // Of an earlier session.
    delete std::exchange(the_lane, new Lane(runtime, mca_pml, ceiling));
    runtime.has_lane = true;
    install_communicators(mca_pml);
    install_sends(mca_pml);
    install_receives(mca_pml);
    install_probes(mca_pml);
    mca_pml.pml_start = Request::start_all;
    install_waits(ompi_request_functions);
    runtime.on_end = [] { remove_waits(ompi_request_functions); };
  });
  return mca_pml.pml_add_comm(communicator);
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
  mca::make_wish(mca::Part::lane, [] { return enable.is_on(); });
  return OMPI_SUCCESS;
}

int close() {
  if (mca::Runtime::get() != nullptr) wrapped_add_comm = std::exchange(mca_pml.pml_add_comm, add_first_comm);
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
