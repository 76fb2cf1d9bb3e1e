// The MCA component `openib`: its counters, and whether it takes part in a job.
#include "btl_openib/counters.hpp"
#include "btl_openib/locked_memory.hpp"
#include "btl_openib/module.hpp"
#include "btl_openib/parameters.hpp"
#include "btl_openib/port.hpp"
#include "btl_openib/reach.hpp"
#include "mca/compat/counter.hpp"
#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/version.hpp"

extern "C" {
[[gnu::visibility("default")]] extern mca_btl_base_component_t mca_btl_openib_component;
}

namespace sm_ll::openib {
namespace {

int register_component() {
  return mca::guarded([] {
    if (mca::steps_aside(mca_btl_openib_component.btl_version)) return OPAL_ERR_NOT_AVAILABLE;
    const mca_base_component_t& component = mca_btl_openib_component.btl_version;
    declare_parameters(component);

    const auto count = [&](const char* name, const char* help, uint64_t& value) {
      mca::declare_counter(component, name, help, mca::CounterClass::count, value);
    };
    count("connections", "Connections made or accepted.", counters.connections);
    count("closed_connections", "Connections that this rank closed to make room.",
          counters.closed_connections);
    mca::declare_counter(component, "peak_queue_pairs", "The most queue pairs held at once.",
                         mca::CounterClass::peak, counters.peak_queue_pairs);
    count("cached_routes", "Connections whose route came from the path cache.", counters.cached_routes);
    count("messages_sent", "Messages and message pieces sent.", counters.messages_sent);
    count("rdma_bytes", "Bytes put or fetched with no copy.", counters.rdma_bytes);
    count("copied_rdma_bytes", "Bytes put or fetched through the buffers: small, or not pinnable.",
          counters.copied_rdma_bytes);
    count("atomics", "Atomic operations done by a device.", counters.atomics);
    mca::declare_counter(component, "buffer_bytes", "Registered send and receive buffers.",
                         mca::CounterClass::size, counters.buffer_bytes);
    mca::declare_counter(component, "registered_bytes", "The user's memory that is registered now.",
                         mca::CounterClass::size, counters.registered_bytes);
    return OPAL_SUCCESS;
  });
}

const Port& pick(std::vector<Port>& ports, const std::string& paths_directory) {
  if (hwloc_topology_t topology = ports.size() > 1 ? mca::topology() : nullptr)
    measure_nearness(topology, ports);
  // A job on one node asks the fabric nothing.
  return choose_port(ports, static_cast<unsigned>(opal_process_info.my_local_rank),
                     [&](const Port& one, const Port& other) {
                       return mca::job_spans_nodes() && share_a_fabric(one, other, paths_directory);
                     });
}

// Null if there is no port to use.
mca_btl_base_module_t* try_to_start() {
  ConnectorSettings settings = connector_settings();
  const size_t buffer_bytes = wanted_buffer_bytes();
  raise_locked_memory_limit();
  PortSurvey survey = survey_ports(port_wishes());
  if (!survey.usable.empty()) {
    const Port& port = pick(survey.usable, settings.paths_directory);
    if (settings.max_queue_pairs == 0) {
      settings.max_queue_pairs = share_of_queue_pairs(
          port.max_queue_pairs, static_cast<size_t>(opal_process_info.num_local_peers) + 1);
    }
    warn_of_ignored_parameters();
    const auto started = start_module(mca_btl_openib_component, port, settings, buffer_bytes);
    if (const auto* module = std::get_if<mca_btl_base_module_t*>(&started)) return *module;
    survey.obstacles = port.name() + ": " + std::get<std::string>(started);
  }
  const std::string reason = "openib: no usable RDMA port. " + survey.obstacles + ".";
  if (mca::job_spans_nodes() && mca::is_only_network_btl("openib")) {
    mca::say_once_per_node(reason);
  } else if (settings.verbose) {
    mca::say(reason);
  }
  return nullptr;
}

mca_btl_base_module_t** init(int* count, bool /*progress_threads*/, bool /*mpi_threads*/) {
  return mca::guarded([&]() -> mca_btl_base_module_t** {
    mca_btl_base_module_t* module = try_to_start();
    *count = module != nullptr ? 1 : 0;
    if (module == nullptr) return nullptr;
    auto* modules = static_cast<mca_btl_base_module_t**>(made(std::malloc(sizeof(void*)), "malloc"));
    *modules = module;
    return modules;  // Open MPI frees the array.
  });
}

mca_btl_base_component_t describe_component() noexcept {
  mca_btl_base_component_t component{};
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
  component.btl_version = {MCA_BTL_DEFAULT_VERSION("openib")};
#pragma GCC diagnostic pop
  component.btl_version.mca_register_component_params = register_component;
  component.btl_init = init;
  component.btl_progress = progress;
  return component;
}

}  // namespace
}  // namespace sm_ll::openib

mca_btl_base_component_t mca_btl_openib_component = sm_ll::openib::describe_component();
