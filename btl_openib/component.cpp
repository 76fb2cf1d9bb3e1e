// The MCA component `openib`: its parameters, and whether it takes part in a job.
#include "btl_openib/counters.hpp"
#include "btl_openib/locked_memory.hpp"
#include "btl_openib/module.hpp"
#include "btl_openib/port.hpp"
#include "mca/compat/counter.hpp"
#include "mca/compat/job.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/parameter.hpp"
#include "mca/compat/text_parameter.hpp"
#include "mca/compat/version.hpp"

extern "C" {
[[gnu::visibility("default")]] extern mca_btl_base_component_t mca_btl_openib_component;
}

namespace sm_ll::openib {
namespace {

mca::TextParameter if_include(
    "if_include", "", "Use only these devices or ports, such as mlx5_0,mlx5_1:2. Not with if_exclude.");
mca::TextParameter if_exclude("if_exclude", "", "Never use these devices or ports. Not with if_include.");
mca::TextParameter pkey("pkey", "0", "The InfiniBand partition, such as 0x8001. 0 takes the port's first.");
mca::TextParameter paths_directory("paths_dir", paths::kDefaultDirectory,
                                   "The directory of the node's path cache.");
mca::Parameter memory_per_rank =
    mca::Parameter::number("memory_per_rank", "4M", kLeastBufferBytes, 64 << 20,
                           "Bytes of send and receive buffers, for any number of peers.");
mca::Parameter ack_timeout = mca::Parameter::number(
    "ib_timeout", "19", 0, 31, "A link is lost after 7 tries of 4.096 us x 2^this each; 0 waits for ever.");

int register_component() {
  return mca::guarded([] {
    if (mca::steps_aside(mca_btl_openib_component.btl_version)) return OPAL_ERR_NOT_AVAILABLE;
    const mca_base_component_t& component = mca_btl_openib_component.btl_version;
    for (mca::TextParameter* text : {&if_include, &if_exclude, &pkey, &paths_directory})
      text->declare(component);
    memory_per_rank.declare(component);
    ack_timeout.declare(component);

    const auto count = [&](const char* name, const char* help, uint64_t& value) {
      mca::declare_counter(component, name, help, mca::CounterClass::count, value);
    };
    count("connections", "Connections made or accepted.", counters.connections);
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

uint16_t wanted_partition() {
  const std::optional<uint16_t> partition = partition_in(pkey.value());
  if (!partition) mca::fail_together("btl_openib_pkey is \"" + pkey.value() + "\". Allowed: 0 to 0xffff.");
  return *partition;
}

PortWishes port_wishes() {
  PortWishes wishes{PortList(if_include.value()), PortList(if_exclude.value()), wanted_partition()};
  if (!wishes.include.empty() && !wishes.exclude.empty()) {
    mca::fail_together("btl_openib_if_include and btl_openib_if_exclude are both set. Set only one.");
  }
  return wishes;
}

// Null if there is no port to use.
mca_btl_base_module_t* try_to_start() {
  const ConnectorSettings settings{{OPAL_PROC_MY_NAME.jobid, OPAL_PROC_MY_NAME.vpid},
                                   mca::host_name(),
                                   paths_directory.value(),
                                   static_cast<uint8_t>(ack_timeout.value()),
                                   opal_output_get_verbosity(opal_btl_base_framework.framework_output) >= 10};
  const size_t buffer_bytes = memory_per_rank.value();
  const PortWishes wishes = port_wishes();
  raise_locked_memory_limit();
  PortSurvey survey = survey_ports(wishes);
  if (survey.usable.size() > 1) {
    if (hwloc_topology_t topology = mca::topology()) measure_nearness(topology, survey.usable);
  }
  if (!survey.usable.empty()) {
    const Port& port = best_port(survey.usable);
    try {
      return start_module(mca_btl_openib_component, port, settings, buffer_bytes);
    } catch (const std::runtime_error& error) {
      survey.obstacles = port.name() + ": " + error.what();
    }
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
