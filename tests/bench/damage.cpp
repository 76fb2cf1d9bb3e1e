// Preloaded into the benchmark program: a transport that delivers one wrong bit in every larger message.
#include "bench/mpi/api.hpp"

extern "C" [[gnu::visibility("default")]] int MPI_Recv(void* buffer, int count, MPI_Datatype type, int source,
                                                       int tag, MPI_Comm comm, MPI_Status* status) {
  const int result = PMPI_Recv(buffer, count, type, source, tag, comm, status);
  if (type == MPI_BYTE && count > 1000) static_cast<unsigned char*>(buffer)[count - 1] ^= 1U;
  return result;
}
