// Rank 0 sends rank 1 a message of many packets, and rank 1 checks it.
#include <mpi.h>
#include <stdio.h>

enum { kCount = 50000 };
static int data[kCount];

int main(void) {
  int rank = 0;
  int wrong = 0;
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (rank == 0) {
    for (int index = 0; index < kCount; ++index) data[index] = 7 * index + 1;
    MPI_Send(data, kCount, MPI_INT, 1, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(data, kCount, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int index = 0; index < kCount; ++index) wrong += data[index] != 7 * index + 1;
    printf("received with %d wrong\n", wrong);
  }
  MPI_Finalize();
  return wrong != 0;
}
