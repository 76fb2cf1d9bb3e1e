#include "mca/compat/call_name.hpp"

#include <dlfcn.h>
#include <unwind.h>

#include <string_view>

namespace sm_ll::mca {
namespace {

_Unwind_Reason_Code look_at_frame(_Unwind_Context* frame, void* result) {
  Dl_info place{};
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (dladdr(reinterpret_cast<void*>(_Unwind_GetIP(frame) - 1), &place) == 0 || place.dli_sname == nullptr)
    return _URC_NO_REASON;
  std::string_view name = place.dli_sname;
  if (name == "ompi_mpi_finalize") name = "MPI_Finalize";  // Which jumps there and leaves no frame.
  if (name.starts_with("PMPI")) name.remove_prefix(1);
  if (!name.starts_with("MPI_") && !name.starts_with("MPIX_")) return _URC_NO_REASON;
  *static_cast<std::string_view*>(result) = name;
  return _URC_END_OF_STACK;  // The program's own frames are left alone.
}

}  // namespace

std::string current_call_name() {
  std::string_view name = "an MPI call";
  _Unwind_Backtrace(look_at_frame, &name);
  return std::string(name);
}

}  // namespace sm_ll::mca
