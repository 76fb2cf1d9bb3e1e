"""Which jobs a comparison runs."""

import math
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import host
from .contenders import EVERYONE, OURS, SYSTEM

PAIR_GROUPS = ("p2p", "rma", "coll", "morecoll", "comm")
BUSY_GROUPS = ("stencil", "crowded", "node")
GROUPS = (*PAIR_GROUPS, "threads", "mpi4py", *BUSY_GROUPS, "init", "memory", "growth", "backlog", "idle")
MPI4PY = (sys.executable, str(host.DATA / "mpi4py_cases.py"))


class Shape(NamedTuple):
    """With senders: two ranks are timed, after so many others have talked to both. Else all are."""

    ranks: int
    senders: int | None = None


ALONE = Shape(2)
FULL_NODES = (Shape(32, 12), Shape(32, 26), Shape(128, 12), Shape(128, 26))


class Step(NamedTuple):
    group: str
    case: str
    ranks: int
    size: int
    senders: int | None = None

    @property
    def shape(self) -> Shape:
        return Shape(self.ranks, self.senders)

    @property
    def weighs_memory(self) -> bool:
        return self.case.startswith("memory/")

    @property
    def is_timing(self) -> bool:
        """Else the figure stands by itself, and a ratio says little."""
        return not self.case.startswith(("memory/", "init/", "growth/", "backlog/", "idle/"))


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
    full_node: bool = False  # Whether the MPI is told that each rank has a core, even where that is not so.
    wait_for_states: int = 0  # seconds, for a pair to be timed in the other core state too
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


def steps_of(group: str, shape: Shape = ALONE) -> list[Step]:
    return [
        step._replace(ranks=shape.ranks, senders=shape.senders) for step in listed([str(host.PROGRAM)], group)
    ]


def footprint(ranks: int) -> Step:
    return Step("memory", "memory/footprint", ranks, 0)


def usual_shapes(group: str) -> list[Shape]:
    cores = len(host.cores())
    return {
        "p2p": [ALONE, *FULL_NODES],
        "rma": [Shape(32, 12)],
        **dict.fromkeys(("coll", "morecoll", "comm"), [Shape(32, 12), Shape(128, 26)]),
        "threads": [ALONE, Shape(32, 12)],
        "stencil": [Shape(27)],
        "crowded": [Shape(27), Shape(64)],
        "node": [Shape(cores)] if cores > 2 else [],
        "init": [ALONE, Shape(64)],
        "memory": [ALONE, Shape(16), Shape(64), Shape(256)],
    }.get(group, [ALONE])


def suits(group: str, shape: Shape) -> bool:
    if group in ("mpi4py", "backlog", "idle"):
        return shape == ALONE
    return group in (*PAIR_GROUPS, "threads") or shape.senders is None


def busy_steps(group: str, ranks: int) -> list[Step]:
    """For all ranks at once. Where each rank has a block, the largest blocks add up to about 1 MiB."""
    whole = (8, 8192, 1 << 20)
    blocks = (8, 1024, 1 << 20 >> (ranks - 1).bit_length())
    sizes = {
        "coll/barrier": (0,),
        **{f"coll/{name}": whole for name in ("bcast", "reduce", "allreduce")},
        **{f"coll/{name}": blocks for name in ("gather", "scatter", "allgather", "alltoall")},
        "morecoll/iallreduce": whole[:2],
        "morecoll/scan": whole[:2],
        **{f"morecoll/{name}": blocks[::2] for name in ("reduce_scatter", "allgatherv", "alltoallv")},
        "morecoll/neighbor_alltoall": whole[:2],
        "comm/dup": (0,),
        "p2p/halo": (8, 65536),
        "p2p/many_to_one": (8,),
    }
    stencil = [step._replace(group=group) for step in steps_of("stencil", Shape(ranks))]
    others = [Step(group, case, ranks, size) for case in sizes for size in dict.fromkeys(sizes[case])]
    weighing = Step(group, "memory/after_stencil", ranks, 0)
    return {"stencil": [weighing, *stencil], "crowded": others, "node": stencil + others}[group]


def share_jobs(shapes: Sequence[Shape]) -> Iterator[list[Shape]]:
    """Starting a large job takes longer than timing it, so each pair shape of its size gets a pair in it."""
    for ranks in dict.fromkeys(shape.ranks for shape in shapes):
        senders = [shape.senders for shape in shapes if shape.ranks == ranks and shape.senders is not None]
        pairs = [Shape(ranks, count) for count in dict.fromkeys(senders)]
        if pairs and 2 * len(pairs) + max(senders) <= ranks:
            yield pairs
        else:
            yield from ([pair] for pair in pairs)
        if Shape(ranks) in shapes:
            yield [Shape(ranks)]


def large_jobs(turns: int) -> int:
    return math.ceil(turns / 4)


def in_turns(steps: Sequence[Step], turns: int) -> Heat:
    """A new job has new memory, which matters as much as a new turn. Large ones take too long to start."""
    ranks = steps[0].ranks
    pair = ranks == 2 or steps[0].senders is not None
    rounds = turns if ranks == 2 else large_jobs(turns)
    return Heat(
        steps,
        rounds,
        sweeps=math.ceil(turns / rounds / (1 if pair else 2)),  # Many ranks get fewer and longer samples.
        sample_ms=2 if pair else 10,
        patience=10 + ranks / 2,
        cores=2 if ranks == 2 or steps[0].group in ("stencil", "crowded") else None,
        full_node=steps[0].senders is not None,
    )


def timed_heats(shapes: dict[str, list[Shape]], turns: int) -> Iterator[Heat]:
    for groups in (PAIR_GROUPS, ("threads",)):
        for party in share_jobs([shape for group in groups for shape in shapes[group]]):
            steps = [
                step
                for shape in party
                for group in groups
                if shape in shapes[group]
                for step in steps_of(group, shape)
            ]
            if party[0].senders is not None and any(step.group == "p2p" for step in steps):
                steps.append(footprint(party[0].ranks))  # What the job that was timed comes to.
            yield in_turns(steps, turns)
    if shapes["mpi4py"]:
        yield Heat(listed(MPI4PY), sweeps=turns, able=SYSTEM, script=MPI4PY)
    for groups in (("stencil", "crowded"), ("node",)):
        for shape in dict.fromkeys(shape for group in groups for shape in shapes[group]):
            steps = [
                step for group in groups if shape in shapes[group] for step in busy_steps(group, shape.ranks)
            ]
            yield in_turns(steps, turns)


def resource_heats(shapes: dict[str, list[Shape]], turns: int) -> Iterator[Heat]:
    beside_vader = (*OURS, "vader")
    for shape in shapes["init"]:
        rounds = turns if shape == ALONE else large_jobs(turns)
        yield Heat(
            steps_of("init", shape), rounds, usual=beside_vader, together=False, patience=30, cores=None
        )
    for ranks, _ in shapes["memory"]:
        yield Heat(
            [footprint(ranks)],
            usual=EVERYONE if ranks <= 128 else (*OURS, "sm"),
            together=False,
            patience=10 + ranks / 2,
            cores=None,
            full_node=True,
        )
    for step in (step for shape in shapes["growth"] for step in steps_of("growth", shape)):
        usual = {"growth/send": beside_vader, "growth/bcast": EVERYONE}.get(step.case, OURS)
        yield Heat([step], usual=usual, together=False, patience=20, cores=None)
    if shapes["backlog"]:
        yield Heat(steps_of("backlog"), usual=beside_vader, together=False, patience=5)
    if shapes["idle"]:
        yield Heat(steps_of("idle"), usual=beside_vader, together=False)


def heats(groups: Sequence[str], wanted: Sequence[Shape] | None, turns: int) -> list[Heat]:
    shapes = {
        group: [shape for shape in wanted or usual_shapes(group) if group in groups and suits(group, shape)]
        for group in GROUPS
    }
    return [*timed_heats(shapes, turns), *resource_heats(shapes, turns)]
