// A C program for ASan and valgrind, which C++ would not stand in for: it starts without libstdc++. Receives
// into fresh memory by each protocol, and branches on every value.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks;

static void expect(const int* got, int count, int stride, int factor, int addend, const char* what) {
  for (int index = 0; index < count; index += stride) {
    if (got[index] == factor * index + addend) continue;
    fprintf(stderr, "%s of %d: element %d is %d\n", what, count, index, got[index]);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
}

static int* fresh(int count) { return malloc(sizeof(int) * (size_t)count); }

static void pass_on(const int* mine, int count, int stride) {
  const int left = (rank + ranks - 1) % ranks;
  MPI_Datatype type;
  MPI_Type_vector(stride == 1 ? 1 : (count + 1) / 2, stride == 1 ? count : 1, stride, MPI_INT, &type);
  MPI_Type_commit(&type);
  // In turn, so that the sender has time to write its share of a large message.
  int* got = fresh(count);
  if (rank != 0) MPI_Recv(got, 1, type, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Send(mine, 1, type, (rank + 1) % ranks, 0, MPI_COMM_WORLD);
  if (rank == 0) MPI_Recv(got, 1, type, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  expect(got, count, stride, 1, left, "a message");
  free(got);
  MPI_Type_free(&type);
}

static void collectives(int* mine, int count) {
  int* got = fresh(count);
  MPI_Allreduce(mine, got, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  expect(got, count, 1, ranks, ranks * (ranks - 1) / 2, "a sum");
  free(got);

  got = fresh(count);
  MPI_Bcast(rank == 0 ? mine : got, count, MPI_INT, 0, MPI_COMM_WORLD);
  if (rank != 0) expect(got, count, 1, 1, 0, "a broadcast");
  free(got);

  got = fresh(count * ranks);
  MPI_Allgather(mine, count, MPI_INT, got, count, MPI_INT, MPI_COMM_WORLD);
  for (int other = 0; other < ranks; ++other) expect(got + other * count, count, 1, 1, other, "an allgather");
  free(got);
}

int main(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  for (int count = 1; count <= 1 << 18; count *= 8) {
    int* mine = fresh(count);
    for (int index = 0; index < count; ++index) mine[index] = index + rank;
    for (int round = 0; round < 6; ++round) pass_on(mine, count, 1);  // Large ones try each protocol.
    pass_on(mine, count, 2);
    collectives(mine, count);
    free(mine);
  }
  return MPI_Finalize();
}
