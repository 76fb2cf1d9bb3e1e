#include "mca/compat/call_name.hpp"

#include <dlfcn.h>
#include <unwind.h>

namespace sm_ll::mca {
namespace {

struct Search {
  std::string_view boundary;  // A function that ends it too.
  std::string_view found;
};

_Unwind_Reason_Code look_at_frame(_Unwind_Context* frame, void* its_search) {
  Search& search = *static_cast<Search*>(its_search);
  Dl_info place{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (dladdr(reinterpret_cast<void*>(_Unwind_GetIP(frame) - 1), &place) == 0 || place.dli_sname == nullptr)
    return _URC_NO_REASON;
  std::string_view name = place.dli_sname;
  if (name == "ompi_mpi_finalize") name = "MPI_Finalize";  // Which jumps there and leaves no frame.
  if (name.starts_with("PMPI")) name.remove_prefix(1);
  if (!name.starts_with("MPI_") && !name.starts_with("MPIX_") && name != search.boundary)
    return _URC_NO_REASON;
  search.found = name;
  return _URC_END_OF_STACK;  // The program's own frames are left alone.
}

}  // namespace

std::string current_call_name() {
  Search search{.boundary = {}, .found = "an MPI call"};
  _Unwind_Backtrace(look_at_frame, &search);
  return std::string(search.found);
}

bool is_called_by(std::string_view call) {
  Search search{.boundary = "opal_progress", .found = {}};
  _Unwind_Backtrace(look_at_frame, &search);
  return search.found == call;
}

}  // namespace sm_ll::mca
