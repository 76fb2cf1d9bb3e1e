"""Which jobs a comparison runs."""

import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import host
from .contenders import EVERYONE, OURS, SYSTEM

PAIR_GROUPS = ("p2p", "rma", "coll", "morecoll", "comm")
GROUPS = (*PAIR_GROUPS, "threads", "mpi4py", "crowded", "init", "memory", "growth", "backlog", "idle")
MPI4PY = (sys.executable, str(host.DATA / "mpi4py_cases.py"))
CROWDED_CASES = (
    ("coll/barrier", 0),
    ("coll/allreduce", 8),
    ("coll/allreduce", 8192),
    ("p2p/halo", 8),
    ("p2p/halo", 65536),
    ("coll/alltoall", 8),
    ("coll/alltoall", 8192),
    ("coll/bcast", 8),
    ("p2p/many_to_one", 8),
)


class Step(NamedTuple):
    group: str
    case: str
    ranks: int
    size: int


@dataclass(frozen=True)
class Heat:
    """Steps that share a job. In each round, each contender starts that job once."""

    steps: Sequence[Step]
    rounds: int = 1
    sweeps: int = 1  # over the timed steps, in one round
    usual: Sequence[str] = EVERYONE  # Slow heats leave out the others, unless the user names them.
    able: Sequence[str] = EVERYONE
    together: bool = True  # Whether the contenders' jobs live side by side and take turns step by step.
    sample_ms: int = 2
    patience: float = 10  # seconds for a peer to start, and again for each step
    cores: int | None = 2  # None: all
    script: Sequence[str] = ()  # in place of the contender's own program

    @property
    def ranks(self) -> int:
        return self.steps[0].ranks


def listed(program: Sequence[str], *patterns: str) -> list[Step]:
    done = subprocess.run([*program, "--list", *patterns], capture_output=True, text=True)
    if done.returncode != 0:
        raise host.BenchError(f"{program[-1]} failed: {done.stderr.strip().splitlines()[-1:]}")
    rows = [line.split() for line in done.stdout.splitlines()]
    return [Step(case.split("/")[0], case, 2, int(size)) for case, *sizes in rows for size in sizes]


def heats(groups: Sequence[str], rounds: int) -> Iterator[Heat]:
    def steps(*wanted: str) -> list[Step]:
        return listed([str(host.PROGRAM)], *wanted)

    few = (rounds + 2) // 3
    if pair_groups := [group for group in PAIR_GROUPS if group in groups]:
        yield Heat(steps(*pair_groups), rounds)
    if "threads" in groups:
        yield Heat(steps("threads"), few, sweeps=3)
    if "mpi4py" in groups:
        yield Heat(listed(MPI4PY), few, sweeps=3, able=SYSTEM, script=MPI4PY)
    for ranks in (8, 32) if "crowded" in groups else ():
        yield Heat(
            [Step("crowded", case, ranks, size) for case, size in CROWDED_CASES],
            few if ranks == 8 else 1,
            sweeps=2,
            sample_ms=10,
            patience=6,
        )
    for ranks, launches in ((2, rounds), (64, few)) if "init" in groups else ():
        yield Heat(
            [Step("init", "init/init", ranks, 0)],
            launches,
            usual=("sm_ll", "vader"),
            together=False,
            patience=30,
            cores=None,
        )
    memory = {
        16: ("sm_ll", "vader", "sm", "ucx", "intel"),
        64: ("sm_ll", "vader", "sm", "ucx"),
        256: ("sm_ll", "sm"),
    }
    for ranks in memory if "memory" in groups else ():
        yield Heat(
            [Step("memory", "memory/footprint", ranks, 0)],
            usual=memory[ranks],
            together=False,
            patience=max(ranks / 2, 10),
            cores=None,
        )
    for step in steps("growth") if "growth" in groups else ():
        usual = {"growth/send": ("sm_ll", "vader"), "growth/bcast": ("sm_ll", "vader", "sm", "ucx", "intel")}
        yield Heat([step], usual=usual.get(step.case, ("sm_ll",)), together=False, patience=20)
    if "backlog" in groups:
        yield Heat(steps("backlog"), usual=(*OURS, "vader"), together=False, patience=5)
    if "idle" in groups:
        yield Heat(steps("idle"), usual=("sm_ll", "vader"), together=False)
