"""Cases through mpi4py, on two ranks. Takes the options of sm_ll-mpibench, whose harness times them."""

import ctypes
import os
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK = WORLD.Get_rank()
PEER = 1 - RANK
BURST = 64


def pattern(rank: int, size: int) -> bytes:
    return (bytes(range(1 + rank, 252 + rank)) * (size // 251 + 1))[:size]


class Workload:
    """The buffers of the current case, and one method for each case's step."""

    def prepare(self, size: int) -> None:
        self.out = bytearray(pattern(RANK, size))
        self.received = bytearray(size)
        self.places = [bytearray(size) for _ in range(BURST if size <= 4096 else 0)]

    def take(self, expected: bytes) -> bool:
        intact = self.received == expected
        self.received[:] = bytes(len(expected))
        return intact

    def pingpong(self) -> None:
        if RANK == 0:
            WORLD.Send(self.out, PEER)
        WORLD.Recv(self.received, PEER)
        if RANK == 1:
            WORLD.Send(self.out, PEER)

    def pickled(self) -> None:
        if RANK == 0:
            WORLD.send(self.out, PEER)
        self.received = WORLD.recv(source=PEER)
        if RANK == 1:
            WORLD.send(self.out, PEER)

    def stream(self) -> None:
        places = self.places or [self.received] * BURST
        if RANK == 0:
            MPI.Request.Waitall([WORLD.Isend(self.out, PEER) for _ in places])
            WORLD.Recv(self.received, PEER)
        else:
            MPI.Request.Waitall([WORLD.Irecv(place, PEER) for place in places])
            WORLD.Send(self.out, PEER)
            self.received = places[-1]

    def exchange(self) -> None:
        WORLD.Sendrecv(self.out, PEER, recvbuf=self.received, source=PEER)

    def bcast(self) -> None:
        for root in (0, 1):
            WORLD.Bcast(self.out if RANK == root else self.received, root)

    def allreduce(self) -> None:
        WORLD.Allreduce([self.out, MPI.UNSIGNED_CHAR], [self.received, MPI.UNSIGNED_CHAR], MPI.MAX)


def guarded(function: Callable[..., object]) -> Callable[..., object]:
    """ctypes would swallow an exception and leave the peer waiting."""

    def call(*arguments: int) -> object:
        try:
            return function(*arguments)
        except Exception:
            traceback.print_exc()
            return WORLD.Abort(1)

    return call


def main() -> int:
    if WORLD.Get_size() > 2:
        sys.exit("the mpi4py cases take two ranks")
    harness = ctypes.CDLL(str(Path(__file__).resolve().parents[3] / "lib/sm_ll/sm_ll_bench_binding.so"))
    work = Workload()
    alive = []

    def add(step: Callable[[], None], sizes: list[int], operations: int, source: int = PEER) -> None:
        def run(steps: int) -> None:
            for _ in range(steps):
                step()

        def check() -> bool:
            return work.take(pattern(source, len(work.out)))

        callbacks = (
            ctypes.CFUNCTYPE(None, ctypes.c_int)(guarded(work.prepare)),
            ctypes.CFUNCTYPE(None, ctypes.c_long)(guarded(run)),
            ctypes.CFUNCTYPE(ctypes.c_bool)(guarded(check)),
        )
        alive.append(callbacks)
        size_array = (ctypes.c_int * len(sizes))(*sizes)
        harness.sm_ll_bench_add(
            f"mpi4py/{step.__name__}".encode(), size_array, len(sizes), operations, *callbacks
        )

    sizes = [8, 8192, 1 << 20]
    add(work.pingpong, sizes, 2)
    add(work.pickled, sizes, 2)
    add(work.stream, [8], BURST)
    add(work.exchange, sizes, 1)
    add(work.bcast, sizes, 2)
    add(work.allreduce, sizes, 1, source=1)
    arguments = [os.fsencode(argument) for argument in sys.argv]
    return int(harness.sm_ll_bench_main(len(arguments), (ctypes.c_char_p * (len(arguments) + 1))(*arguments)))


if __name__ == "__main__":
    sys.exit(main())
