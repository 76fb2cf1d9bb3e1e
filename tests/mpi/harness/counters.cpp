#include "tests/mpi/harness/counters.hpp"

#include <algorithm>

#include "tests/mpi/harness/job.hpp"

namespace sm_ll::mpi_test {
namespace {

uint64_t read_variable(int index) {
  MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
  MPI_T_pvar_handle handle = MPI_T_PVAR_HANDLE_NULL;
  MPI_T_pvar_session_create(&session);
  unsigned long long value = 0;
  int count = 0;
  // A variable of a component that was opened and closed again keeps its index, but gives no handle.
  if (MPI_T_pvar_handle_alloc(session, index, nullptr, &handle, &count) == MPI_SUCCESS) {
    require(count == 1, "variable {} has {} values", index, count);
    require(MPI_T_pvar_read(session, handle, &value) == MPI_SUCCESS, "variable {} is unreadable", index);
    MPI_T_pvar_handle_free(session, &handle);
  }
  MPI_T_pvar_session_free(&session);
  return value;
}

}  // namespace

uint64_t counter(const std::string& name) {
  const bool is_short = !name.starts_with("btl_") || name == "btl_messages";
  const std::string full_name = is_short ? "btl_sm_ll_" + name : name;
  for (const int kind : {MPI_T_PVAR_CLASS_COUNTER, MPI_T_PVAR_CLASS_HIGHWATERMARK, MPI_T_PVAR_CLASS_SIZE}) {
    int index = 0;
    if (MPI_T_pvar_get_index(full_name.c_str(), kind, &index) == MPI_SUCCESS) return read_variable(index);
  }
  return 0;
}

bool claims(const std::string& name) { return std::ranges::count(options().nonzero_counters, name) > 0; }

bool claims_sm_ll() { return claims("btl_messages") || claims("lane_messages"); }

}  // namespace sm_ll::mpi_test
