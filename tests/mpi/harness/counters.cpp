#include "tests/mpi/harness/counters.hpp"

#include <algorithm>
#include <map>

#include "tests/mpi/harness/job.hpp"

namespace sm_ll::mpi_test {
namespace {

MPI_T_pvar_session session = MPI_T_PVAR_SESSION_NULL;
std::map<std::string, MPI_T_pvar_handle> counter_handles;

}  // namespace

void open_counters(int thread_level) {
  MPI_T_init_thread(thread_level, &thread_level);
  MPI_T_pvar_session_create(&session);
  int variables = 0;
  MPI_T_pvar_get_num(&variables);
  for (int index = 0; index < variables; ++index) {
    char name[256] = "";
    int length = sizeof name;
    MPI_Datatype type = MPI_DATATYPE_NULL;
    // The variables of a component that was closed again keep their indices, but have no information.
    MPI_T_pvar_get_info(index, name, &length, nullptr, nullptr, &type, nullptr, nullptr, nullptr, nullptr,
                        nullptr, nullptr, nullptr);
    if (type != MPI_UNSIGNED_LONG_LONG || !std::string_view(name).starts_with("btl_")) continue;
    int count = 0;
    const int error = MPI_T_pvar_handle_alloc(session, index, nullptr, &counter_handles[name], &count);
    require(error == MPI_SUCCESS && count == 1, "{} is not one readable value", name);
  }
}

void close_counters() {
  for (auto& [name, handle] : counter_handles) MPI_T_pvar_handle_free(session, &handle);
  MPI_T_pvar_session_free(&session);
  MPI_T_finalize();
}

uint64_t counter(const std::string& name) {
  auto found = counter_handles.find("btl_sm_ll_" + name);
  if (found == counter_handles.end()) found = counter_handles.find(name);
  if (found == counter_handles.end()) {
    // A component that is not in use has counted nothing. One that is must know the name.
    const std::string prefix = name.starts_with("btl_openib_") ? "btl_openib_" : "btl_sm_ll_";
    const auto sibling = counter_handles.lower_bound(prefix);
    require(sibling == counter_handles.end() || !sibling->first.starts_with(prefix), "there is no counter {}",
            name);
    return 0;
  }
  unsigned long long value = 0;
  require(MPI_T_pvar_read(session, found->second, &value) == MPI_SUCCESS, "{} is unreadable", name);
  return value;
}

bool claims(const std::string& name) { return std::ranges::contains(options().nonzero_counters, name); }

bool claims_sm_ll() { return claims("btl_messages") || claims("lane_messages"); }

}  // namespace sm_ll::mpi_test
