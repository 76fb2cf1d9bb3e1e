#include "mca/compat/modex.hpp"

#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "mca/compat/pmix.hpp"

namespace sm_ll::mca {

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
  int status = OPAL_SUCCESS;
  uint8_t* bytes = nullptr;
  size_t size = 0;
  opal_process_name_t name{process.job, process.rank};
  OPAL_MODEX_RECV(status, &component, &name, &bytes, &size);
  const bool found = status == OPAL_SUCCESS && size == record.size();
  if (found) std::memcpy(record.data(), bytes, size);
  std::free(bytes);
  return found;
}

}  // namespace sm_ll::mca
