// Makes any collective as a blocking, a non-blocking or a persistent call.
#pragma once

#include <mpi.h>
#if OMPI_MAJOR_VERSION < 5
#include <mpi-ext.h>
#define SM_LL_PERSISTENT(name) MPIX_##name##_init
#else
#define SM_LL_PERSISTENT(name) MPI_##name##_init
#endif

namespace sm_ll::mpi_test {

enum class Mode { kBlocking, kNonblocking, kPersistent };
inline constexpr Mode kModes[] = {Mode::kBlocking, Mode::kNonblocking, Mode::kPersistent};

// Returns MPI's error code. A persistent request is started so many times.
template <class Blocking, class Nonblocking, class Persistent, class... Arguments>
int call_in(Mode mode, int starts, Blocking blocking, Nonblocking nonblocking, Persistent persistent,
            Arguments... arguments) {
  if (mode == Mode::kBlocking) return blocking(arguments...);
  MPI_Request request = MPI_REQUEST_NULL;
  int error = mode == Mode::kNonblocking ? nonblocking(arguments..., &request)
                                         : persistent(arguments..., MPI_INFO_NULL, &request);
  if (mode == Mode::kNonblocking && error == MPI_SUCCESS) return MPI_Wait(&request, MPI_STATUS_IGNORE);
  for (int start = 0; start < starts && error == MPI_SUCCESS; ++start) {
    MPI_Start(&request);
    error = MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
  if (request != MPI_REQUEST_NULL) MPI_Request_free(&request);
  return error;
}

#define SM_LL_FORMS(name, nonblocking) MPI_##name, MPI_##nonblocking, SM_LL_PERSISTENT(name)

}  // namespace sm_ll::mpi_test
