// One record per process and component, which Open MPI carries to every other process at start-up.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <type_traits>

struct mca_base_component_2_1_0_t;
struct opal_proc_t;

namespace sm_ll::mca {

// Names a process without making Open MPI create its own record of it.
struct ProcessName {
  ProcessName(uint32_t its_job, uint32_t its_rank) : job(its_job), rank(its_rank) {}
  ProcessName(const opal_proc_t& process);  // NOLINT(google-explicit-constructor)

  uint32_t job;
  uint32_t rank;
};

void publish_bytes(const mca_base_component_2_1_0_t& component, std::span<const std::byte> record);
bool fetch_bytes(const mca_base_component_2_1_0_t& component, ProcessName process,
                 std::span<std::byte> record);

// Call before a PML has been selected.
template <class Record>
  requires std::is_trivially_copyable_v<Record>
void publish(const mca_base_component_2_1_0_t& component, const Record& record) {
  publish_bytes(component, std::as_bytes(std::span(&record, 1)));
}

// Empty if that process published nothing, or a record of another size.
template <class Record>
  requires std::is_trivially_copyable_v<Record>
std::optional<Record> fetch(const mca_base_component_2_1_0_t& component, ProcessName process) {
  Record record{};
  if (!fetch_bytes(component, process, std::as_writable_bytes(std::span(&record, 1)))) return std::nullopt;
  return record;
}

}  // namespace sm_ll::mca
