! A Fortran program for ASan: messages and a sum, small and large.
program exchange
  use mpi_f08
  implicit none
  integer :: rank, ranks, left, power, n
  double precision, allocatable :: mine(:), got(:)

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  left = modulo(rank - 1, ranks)
  do power = 0, 5
    n = 10**power
    allocate(mine(n), got(n))
    mine = rank
    call MPI_Sendrecv(mine, n, MPI_DOUBLE_PRECISION, modulo(rank + 1, ranks), 0, &
                      got, n, MPI_DOUBLE_PRECISION, left, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    if (any(got /= left)) error stop "a message is wrong"
    call MPI_Allreduce(mine, got, n, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
    if (any(got /= ranks * (ranks - 1) / 2)) error stop "a sum is wrong"
    deallocate(mine, got)
  end do
  call MPI_Finalize()
end program
