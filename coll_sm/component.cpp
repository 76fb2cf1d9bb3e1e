// The coll component sm_ll: its parameters, and which communicators it takes.
#include "coll_sm/forced_algorithms.hpp"
#include "coll_sm/module.hpp"
#include "mca/compat/identity.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/parameter.hpp"
#include "mca/compat/version.hpp"
#include "mca/runtime/agreement.hpp"

extern "C" [[gnu::visibility("default")]] mca_coll_base_component_t mca_coll_sm_ll_component;

namespace sm_ll::coll {
namespace {

mca::Parameter enable = mca::Parameter::flag(
    "enable", true, "Do collectives in shared memory, and bound how far a rank runs ahead.");
// By default above all of Open MPI's algorithms, and below monitoring.
mca::Parameter priority = mca::Parameter::number("priority", "90", 0, 100,
                                                 "A coll component with a higher priority wins over ours.");

int declare() {
  return mca::guarded([] {
    if (mca::steps_aside(mca_coll_sm_ll_component.collm_version)) return OMPI_ERR_NOT_AVAILABLE;
    enable.declare(mca_coll_sm_ll_component.collm_version);
    priority.declare(mca_coll_sm_ll_component.collm_version);
    return OMPI_SUCCESS;
  });
}

int open() {
  mca::make_wish(mca::Part::collectives, [] { return enable.is_on(); });
  return OMPI_SUCCESS;
}

int chosen_priority = 0;  // Parsed once, not for each communicator.

int init_query(bool, bool) {
  if (!mca::offer_collectives()) return OMPI_ERR_NOT_AVAILABLE;
  chosen_priority = mca::guarded([] { return static_cast<int>(priority.value()); });
  find_tuned_settings();
  return OMPI_SUCCESS;
}

mca_coll_base_module_t* comm_query(ompi_communicator_t* communicator, int* its_priority) {
  return mca::guarded([&]() -> mca_coll_base_module_t* {
    if (!mca::collectives_are_agreed(*communicator)) return nullptr;
    mca_coll_base_module_t* module = Module::create();
    if (OMPI_COMM_IS_INTER(communicator)) {
      install_for_intercommunicator(*module);
    } else if (ompi_comm_size(communicator) == 1) {
      install_for_lone_rank(*module);
    } else {
      install_for_group(*module);
      leave_forced_calls_to_tuned(*module);
    }
    *its_priority = chosen_priority;
    return module;
  });
}

}  // namespace
}  // namespace sm_ll::coll

mca_coll_base_component_t mca_coll_sm_ll_component = [] {
  mca_coll_base_component_t component{};
  component.collm_version = sm_ll::mca::coll_identity();
  component.collm_version.mca_register_component_params = sm_ll::coll::declare;
  component.collm_version.mca_open_component = sm_ll::coll::open;
  component.collm_init_query = sm_ll::coll::init_query;
  component.collm_comm_query = sm_ll::coll::comm_query;
  return component;
}();
