// The launcher's interface: behind a table in Open MPI 4.1, and called directly in 5.0.
#pragma once

#include "mca/compat/open_mpi.hpp"

#if OPAL_MAJOR_VERSION < 5
#include "opal/mca/pmix/pmix.h"
#pragma weak opal_pmix  // See mca/compat/version.hpp.
#pragma weak opal_value_t_class
#else
#include "opal/mca/pmix/pmix-internal.h"
#pragma weak PMIx_Value_free  // See mca/compat/version.hpp.
#pragma weak PMIx_Abort
#pragma weak PMIx_Get
#pragma weak PMIx_Put
#pragma weak opal_pmix_convert_jobid
#endif

namespace sm_ll::mca {

#if OPAL_MAJOR_VERSION < 5
inline constexpr auto kWholeJob = OPAL_PMIX_GLOBAL;
inline void ask_launcher_to_abort(int status, const char* why) { opal_pmix.abort(status, why, nullptr); }
#else
inline constexpr pmix_scope_t kWholeJob = PMIX_GLOBAL;
inline void ask_launcher_to_abort(int status, const char* why) { PMIx_Abort(status, why, nullptr, 0); }
#endif

}  // namespace sm_ll::mca
