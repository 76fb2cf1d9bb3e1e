#include "mca/compat/modex.hpp"

#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "mca/compat/pmix.hpp"

namespace sm_ll::mca {

namespace {

#if OPAL_MAJOR_VERSION < 5

int receive_record(const mca_base_component_t& component, opal_process_name_t name, uint8_t** bytes,
                   size_t* size) {
  int status = OPAL_SUCCESS;
  OPAL_MODEX_RECV(status, &component, &name, bytes, size);
  return status;
}

#else

// Asked for another node's record that was never published, the launcher would wait for it without end. One
// that exists was published before the fence in MPI_Init, and comes at once.
int receive_record(const mca_base_component_t& component, opal_process_name_t name, uint8_t** bytes,
                   size_t* size) {
  constexpr int kSeconds = 15;
  pmix_proc_t process;
  OPAL_PMIX_CONVERT_NAME(&process, &name);
  pmix_info_t time_limit{PMIX_TIMEOUT};
  time_limit.value.type = PMIX_INT;
  time_limit.value.data.integer = kSeconds;
  char* key = mca_base_component_to_string(&component);
  pmix_value_t* value = nullptr;
  const bool is_found =
      PMIx_Get(&process, key, &time_limit, opal_pmix_base_async_modex ? 0 : 1, &value) == PMIX_SUCCESS;
  std::free(key);
  if (!is_found) return OPAL_ERR_NOT_FOUND;
  *bytes = reinterpret_cast<uint8_t*>(std::exchange(value->data.bo.bytes, nullptr));
  *size = value->data.bo.size;
  PMIx_Value_free(value, 1);
  return OPAL_SUCCESS;
}

#endif

}  // namespace

ProcessName::ProcessName(const opal_proc_t& process)
    : ProcessName(process.proc_name.jobid, process.proc_name.vpid) {}

void publish_bytes(const mca_base_component_2_1_0_t& component, std::span<const std::byte> record) {
  int status = OPAL_SUCCESS;
  OPAL_MODEX_SEND(status, kWholeJob, &component, const_cast<std::byte*>(record.data()),
                  static_cast<int32_t>(record.size()));
  if (status != OPAL_SUCCESS) throw std::runtime_error("cannot publish our address through the launcher");
}

bool fetch_bytes(const mca_base_component_2_1_0_t& component, ProcessName process,
                 std::span<std::byte> record) {
  uint8_t* bytes = nullptr;
  size_t size = 0;
  const int status = receive_record(component, {process.job, process.rank}, &bytes, &size);
  const bool found = status == OPAL_SUCCESS && size == record.size();
  if (found) std::memcpy(record.data(), bytes, size);
  std::free(bytes);
  return found;
}

}  // namespace sm_ll::mca
