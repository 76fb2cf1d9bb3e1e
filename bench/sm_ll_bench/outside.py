"""Runs benchmarks written elsewhere. They cannot measure the hop, so they are not sorted by state."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import host
from .contenders import Contender
from .job import FAILED, JobError, Launch, Sample
from .plan import Step
from .records import Ledger
from .runner import progress

Figures = Iterator[tuple[str, int, Sample]]  # case, size, sample

HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
# Rates become times, so that less is better everywhere.
HPCC_RATES = {
    "HPL_Tflops": ("kernel_hpl", "s/Tflop"),
    "PTRANS_GBs": ("kernel_ptrans", "s/GB"),
    "MPIRandomAccess_GUPs": ("kernel_random_access", "s/Gupdate"),
    "MPIFFT_Gflops": ("kernel_fft", "s/Gflop"),
    "NaturallyOrderedRingBandwidth_GBytes": ("ring_natural_bandwidth", "s/GB"),
    "RandomlyOrderedRingBandwidth_GBytes": ("ring_random_bandwidth", "s/GB"),
}
HPCC_LATENCIES = {
    "NaturallyOrderedRingLatency_usec": "ring_natural_latency",
    "RandomlyOrderedRingLatency_usec": "ring_random_latency",
}


def read_hpcc(text: str) -> Figures:
    values = dict(re.findall(r"^(\w+)=(\S+)$", text, re.MULTILINE))
    if values.get("Success") != "1":
        raise JobError(FAILED, "HPCC did not verify its results")
    for key, (case, metric) in HPCC_RATES.items():
        yield case, 0, Sample(metric, 1 / float(values[key]))
    for key, case in HPCC_LATENCIES.items():
        yield case, 0, Sample("us", float(values[key]))


def read_netpipe(text: str) -> Figures:
    """From the rate, in 2^20 bit/s: the time column has too few digits."""
    for size, rate, _ in map(str.split, text.splitlines()):
        if int(size) & (int(size) - 1) == 0:
            yield "pingpong", int(size), Sample("us", 8e6 * int(size) / (float(rate) * (1 << 20)))


def read_imb(text: str) -> Figures:
    for name, body in re.findall(r"^# Benchmarking (\w+)(.*?)(?=^# Benchmarking|\Z)", text, re.M | re.S):
        header, *rows = [
            line.split() for line in body.splitlines() if re.match(r"\s+(#bytes|#repet|\d)", line)
        ]
        for row in rows:
            fields = dict(zip(header, row))
            time = float(fields.get("t_max[usec]") or fields["t[usec]"])
            yield name, int(fields.get("#bytes", 0)), Sample("us", time)


class Suite(NamedTuple):
    name: str
    command: Sequence[str]
    result_file: str
    read: Callable[[str], Figures]


def suites(imb: Path | None) -> Iterator[Suite]:
    for program, package in (("NPopenmpi", "netpipe-openmpi"), ("hpcc", "hpcc")):
        if not shutil.which(program):
            raise host.BenchError(f"{program} is not installed (Debian: apt-get install {package})")
    if imb and not shutil.which(imb.absolute()):
        raise host.BenchError(f"--imb: {imb} is not a program")
    yield Suite(
        "netpipe",
        ["NPopenmpi", "-p", "0", "-n", "300", "-l", "8", "-u", "1048576", "-o", "np.out"],
        "np.out",
        read_netpipe,
    )
    yield Suite("hpcc", ["hpcc"], "hpccoutf.txt", read_hpcc)
    if imb:
        names = "PingPong PingPing Exchange Barrier Bcast Reduce Allreduce Gather Scatter Allgather Alltoall"
        yield Suite("imb", [str(imb.absolute()), "-msglen", "sizes", *names.split()], "log", read_imb)


def write_inputs(folder: Path) -> None:
    (folder / "sizes").write_text("8\n8192\n1048576\n")
    (folder / "hpccinf.txt").write_text(re.sub(r"^\d+(\s+Ps)", r"1\1", HPCC_INPUT.read_text(), flags=re.M))


def run_suite(suite: Suite, contenders: Sequence[Contender], rounds: int, ledger: Ledger) -> None:
    for number in range(rounds):
        for contender in contenders:
            progress(f"{suite.name}: {contender.name}, round {number + 1} of {rounds}")
            with Launch(contender, 2, host.cores()[:2]) as launch:
                write_inputs(launch.folder)
                launch.start(suite.command)
                try:
                    launch.wait(120)
                    for case, size, sample in suite.read((launch.folder / suite.result_file).read_text()):
                        ledger.add(contender, Step(suite.name, f"{suite.name}/{case}", 2, size), [sample])
                except JobError as error:
                    ledger.lose(contender, [Step(suite.name, f"{suite.name}/kernels", 2, 0)], error)
