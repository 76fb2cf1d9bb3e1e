#include "mca/compat/node_id.hpp"

#include "mca/compat/pmix.hpp"

namespace sm_ll::mca {

std::optional<uint32_t> node_id_of(opal_process_name_t name) {
#if OPAL_MAJOR_VERSION < 5
  opal_value_t* value = nullptr;
  if (opal_pmix.get(&name, OPAL_PMIX_NODEID, nullptr, &value) != OPAL_SUCCESS || value == nullptr)
    return std::nullopt;
  const auto id = value->type == OPAL_UINT32 ? std::optional(value->data.uint32) : std::nullopt;
  OBJ_RELEASE(value);
#else
  pmix_proc_t process;
  OPAL_PMIX_CONVERT_NAME(&process, &name);
  pmix_value_t* value = nullptr;
  if (PMIx_Get(&process, PMIX_NODEID, nullptr, 0, &value) != PMIX_SUCCESS || value == nullptr)
    return std::nullopt;
  const auto id = value->type == PMIX_UINT32 ? std::optional(value->data.uint32) : std::nullopt;
  PMIX_VALUE_RELEASE(value);
#endif
  return id;
}

}  // namespace sm_ll::mca
