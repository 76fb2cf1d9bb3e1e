#include "coll_sm/forced_algorithms.hpp"

namespace sm_ll::coll {
namespace {

int dynamic_rules_index = -1;

int index_of(const char* name) { return mca_base_var_find("ompi", "coll", "tuned", name); }

template <class T>
T setting_at(int index) {
  const T* value = nullptr;
  const bool is_known = index >= 0 && mca_base_var_get_value(index, &value, nullptr, nullptr) == OPAL_SUCCESS;
  return is_known && value != nullptr ? *value : T{};
}

}  // namespace

void find_tuned_settings() { dynamic_rules_index = index_of("use_dynamic_rules"); }

void leave_forced_calls_to_tuned(mca_coll_base_module_t& table) {
  if (!setting_at<bool>(dynamic_rules_index)) return;
  const char* rules = setting_at<char*>(index_of("dynamic_rules_filename"));
  const bool has_rules = rules != nullptr && *rules != '\0';  // They may speak of any of these calls.
  const auto leave = [&](auto& function, const char* setting) {
    if (has_rules || setting_at<int>(index_of(setting)) != 0) function = nullptr;
  };
  leave(table.coll_allgather, "allgather_algorithm");
  leave(table.coll_allgatherv, "allgatherv_algorithm");
  leave(table.coll_allreduce, "allreduce_algorithm");
  leave(table.coll_alltoall, "alltoall_algorithm");
  leave(table.coll_alltoallv, "alltoallv_algorithm");
  leave(table.coll_barrier, "barrier_algorithm");
  leave(table.coll_bcast, "bcast_algorithm");
  leave(table.coll_exscan, "exscan_algorithm");
  leave(table.coll_gather, "gather_algorithm");
  leave(table.coll_reduce, "reduce_algorithm");
  leave(table.coll_reduce_scatter, "reduce_scatter_algorithm");
  leave(table.coll_reduce_scatter_block, "reduce_scatter_block_algorithm");
  leave(table.coll_scan, "scan_algorithm");
  leave(table.coll_scatter, "scatter_algorithm");
}

}  // namespace sm_ll::coll
