#include "btl_openib/parameters.hpp"

#include <sstream>

#include "btl_openib/buffers.hpp"
#include "mca/compat/messages.hpp"
#include "mca/compat/parameter.hpp"
#include "mca/compat/parameter_value.hpp"
#include "mca/compat/text_parameter.hpp"

namespace sm_ll::openib {
namespace {

mca::TextParameter if_include(
    "if_include", "", "Use only these devices or ports, such as mlx5_0,mlx5_1:2. Not with if_exclude.");
mca::TextParameter if_exclude("if_exclude", "", "Never use these devices or ports. Not with if_include.");
mca::TextParameter pkey(
    "pkey", "0", "The InfiniBand partition, such as 0x8001. 0 takes the first in which two ports can talk.");
mca::TextParameter old_pkey("ib_pkey_val", "0", "An older name of pkey.");
mca::TextParameter gid_index("gid_index", "", "Use only the address at this place in the port's GID table.");
mca::TextParameter service_level("ib_service_level", "",
                                 "The service level, 0 to 15. By default the route's.");
mca::TextParameter traffic_class(
    "traffic_class", "", "The traffic class, 0 to 255; on RoCE, 4 x the DSCP. By default the route's.");
mca::TextParameter paths_directory("paths_dir", paths::kDefaultDirectory,
                                   "The directory of the node's path cache.");
mca::Parameter memory_per_rank =
    mca::Parameter::number("memory_per_rank", "4M", kMinBufferBytes, 64 << 20,
                           "Bytes of send and receive buffers, for any number of peers.");
mca::Parameter max_queue_pairs =
    mca::Parameter::number("max_queue_pairs", "0", kMinQueuePairs, 1 << 24,
                           "How many connections a rank holds at once. 0 takes its share of the device's.");
mca::Parameter ack_timeout = mca::Parameter::number(
    "ib_timeout", "19", 0, 31, "A link is lost after 7 tries of 4.096 us x 2^this each; 0 waits for ever.");
mca::Parameter connect_timeout = mca::Parameter::number(
    "connect_timeout", "300", 1, 1'000'000, "Seconds to keep calling a peer that gives no sign of life.");

// Those of Open MPI 4.1's openib that we lack. Not allow_ib, since InfiniBand is always allowed.
constexpr const char* kStockParameters =
    "abort_not_enough_reg_mem allow_different_subnets allow_max_memory_registration bandwidth btls_per_lid "
    "buffer_alignment connect_rdmacm_port connect_rdmacm_priority connect_rdmacm_reject_causes_connect_error "
    "connect_rdmacm_resolve_timeout connect_rdmacm_retry_count connect_udcm_max_retry connect_udcm_priority "
    "connect_udcm_recv_count connect_udcm_timeout cpc_exclude cpc_include cq_poll_batch cq_poll_progress "
    "cq_poll_ratio cq_size cuda_async_recv cuda_async_send cuda_eager_limit cuda_max_send_size "
    "cuda_rdma_limit "
    "device_param_files device_type eager_limit eager_rdma_num eager_rdma_poll_ratio eager_rdma_threshold "
    "enable_apm_over_lmc enable_apm_over_ports enable_srq_resize exclusivity flags free_list_inc "
    "free_list_max "
    "free_list_num get_alignment get_limit hp_cq_poll_per_progress ib_max_inline_data ib_max_rdma_dst_ops "
    "ib_min_rnr_timer ib_mtu ib_path_record_service_level ib_qp_ous_rd_atom ib_retry_count ib_rnr_retry "
    "ignore_locality ipaddr_exclude ipaddr_include latency max_btls max_eager_rdma max_hw_msg_size "
    "max_inline_data max_lmc max_send_size memalign_threshold memory_registration_verbose "
    "min_rdma_pipeline_size mpool_hints mtu poll_cq_batch psn put_alignment put_limit rcache "
    "rdma_pipeline_frag_size rdma_pipeline_send_length receive_queues reg_mru_len rndv_eager_limit "
    "rroce_enable "
    "use_async_event_thread use_eager_rdma use_message_coalescing verbose want_cuda_gdr want_fork_support "
    "warn_default_gid_prefix warn_no_device_params_found warn_nonexistent_if";

std::map<std::string, char*> stock_values;  // Open MPI keeps pointers to the values.

// Declaring them is the only way to hear of those that are set in a file.
void declare_stock_parameters(const mca_base_component_t& component) {
  std::istringstream names(kStockParameters);
  for (std::string name; names >> name;) {
    mca_base_component_var_register(&component, name.c_str(), "Has no effect.", MCA_BASE_VAR_TYPE_STRING,
                                    nullptr, 0, MCA_BASE_VAR_FLAG_INTERNAL, OPAL_INFO_LVL_9,
                                    MCA_BASE_VAR_SCOPE_READONLY, &(stock_values[name] = nullptr));
  }
}

// Empty if it is not set.
template <class Number>
std::optional<Number> optional_number(const mca::TextParameter& parameter, const char* name, Number max) {
  if (parameter.value().empty()) return std::nullopt;
  const mca::Allowed allowed{false, 0, max};
  const std::optional<uint64_t> number = allowed.parse(parameter.value());
  if (!number) {
    mca::fail_together("btl_openib_" + std::string(name) + " is \"" + parameter.value() + "\". " +
                       allowed.sentence());
  }
  return static_cast<Number>(*number);
}

}  // namespace

void declare_parameters(const mca_base_component_t& component) {
  for (mca::TextParameter* text : {&if_include, &if_exclude, &pkey, &old_pkey, &gid_index, &service_level,
                                   &traffic_class, &paths_directory}) {
    text->declare(component);
  }
  for (mca::Parameter* number : {&memory_per_rank, &max_queue_pairs, &ack_timeout, &connect_timeout}) {
    number->declare(component);
  }
  declare_stock_parameters(component);
}

PortWishes port_wishes() {
  const std::string& key = pkey.value() == "0" ? old_pkey.value() : pkey.value();
  const std::optional<uint16_t> partition = partition_in(key);
  if (!partition) mca::fail_together("btl_openib_pkey is \"" + key + "\". Allowed: 0 to 0xffff.");
  PortWishes wishes{PortList(if_include.value()), PortList(if_exclude.value()), *partition,
                    optional_number<uint16_t>(gid_index, "gid_index", UINT16_MAX)};
  if (!wishes.include.empty() && !wishes.exclude.empty()) {
    mca::fail_together("btl_openib_if_include and btl_openib_if_exclude are both set. Set only one.");
  }
  return wishes;
}

size_t wanted_buffer_bytes() { return memory_per_rank.value(); }

ConnectorSettings connector_settings() {
  return {.self = {OPAL_PROC_MY_NAME.jobid, OPAL_PROC_MY_NAME.vpid},
          .host = mca::host_name(),
          .paths_directory = paths_directory.value(),
          .ack_timeout = static_cast<uint8_t>(ack_timeout.value()),
          .max_queue_pairs = max_queue_pairs.value(),
          .patience = std::chrono::seconds(connect_timeout.value()),
          .route = {optional_number<uint8_t>(service_level, "ib_service_level", 15),
                    optional_number<uint8_t>(traffic_class, "traffic_class", UINT8_MAX)},
          .verbose = opal_output_get_verbosity(opal_btl_base_framework.framework_output) >= 10};
}

void warn_of_ignored_parameters() {
  std::string names;
  for (const auto& [name, value] : stock_values) {
    if (value != nullptr) names += (names.empty() ? "btl_openib_" : ", btl_openib_") + name;
  }
  if (OPAL_PROC_MY_NAME.vpid == 0 && !names.empty()) {
    mca::say("openib: these parameters of Open MPI's own openib have no effect here: " + names + ".");
  }
}

}  // namespace sm_ll::openib
