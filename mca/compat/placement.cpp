#include "mca/compat/placement.hpp"

#include <memory>

#include "mca/compat/open_mpi.hpp"
#include "opal/mca/hwloc/base/base.h"

namespace sm_ll::mca {
namespace {

int32_t index_of_the_one_covering(hwloc_const_cpuset_t cpus, hwloc_obj_type_t type) {
  for (hwloc_obj_t object = nullptr;
       (object = hwloc_get_next_obj_by_type(opal_hwloc_topology, type, object)) != nullptr;) {
    if (hwloc_bitmap_isincluded(cpus, object->cpuset) != 0)
      return static_cast<int32_t>(object->logical_index);
  }
  return -1;
}

}  // namespace

Placement own_placement() {
  const std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> cpus(hwloc_bitmap_alloc(),
                                                                           hwloc_bitmap_free);
  if (opal_hwloc_base_get_topology() != OPAL_SUCCESS ||
      hwloc_get_cpubind(opal_hwloc_topology, cpus.get(), HWLOC_CPUBIND_THREAD) != 0) {
    return {};
  }
  return {index_of_the_one_covering(cpus.get(), HWLOC_OBJ_L3CACHE),
          index_of_the_one_covering(cpus.get(), HWLOC_OBJ_NUMANODE),
          index_of_the_one_covering(cpus.get(), HWLOC_OBJ_PACKAGE)};
}

std::optional<bool> chosen_yield_when_idle() {
  const bool* value = nullptr;
  mca_base_var_source_t source = MCA_BASE_VAR_SOURCE_DEFAULT;
  const int variable = mca_base_var_find("ompi", "mpi", nullptr, "yield_when_idle");
  if (variable < 0 || mca_base_var_get_value(variable, &value, &source, nullptr) != OPAL_SUCCESS ||
      source == MCA_BASE_VAR_SOURCE_DEFAULT) {
    return std::nullopt;
  }
  return *value;
}

void prefer_numa_node(std::span<std::byte> memory, int32_t numa_node) {
  if (numa_node < 0) return;
  const hwloc_obj* node =
      hwloc_get_obj_by_type(opal_hwloc_topology, HWLOC_OBJ_NUMANODE, static_cast<unsigned>(numa_node));
  // A failure costs only speed, and then the kernel's default is the node of whoever reserves the pages.
  hwloc_set_area_membind(opal_hwloc_topology, memory.data(), memory.size(), node->nodeset, HWLOC_MEMBIND_BIND,
                         HWLOC_MEMBIND_BYNODESET);
}

}  // namespace sm_ll::mca
