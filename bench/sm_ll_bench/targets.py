"""The project's speed and memory targets, and a run's verdict on each."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .cells import ABOVE_HOP, Cell
from .contenders import PEERS, STOCK
from .plan import Step
from .text import figure, label

Selector = Callable[[Step], bool]
RIVALS = {"vader": ("vader",), "stock": STOCK, "best peer": PEERS}


def cases(*prefixes: str, ranks: int = 2, sizes: tuple[int, float] = (0, math.inf)) -> Selector:
    return (
        lambda step: step.case.startswith(prefixes)
        and step.ranks == ranks
        and sizes[0] <= step.size <= sizes[1]
    )


@dataclass(frozen=True)
class Target:
    title: str
    select: Selector
    kind: str  # "mean" or "worst" of the ratios to the rival, or a "ceiling" on the figure itself
    bound: float | None  # None: reported only
    rival: str = ""
    metric: str | None = None  # None: each step's own
    in_each_state: bool = False
    subject: str = "sm_ll"

    def score(self, cell: Cell) -> float | None:
        if self.kind == "ceiling":
            return cell.medians.get(self.subject)
        return cell.ratio(self.subject, RIVALS[self.rival])

    def combine(self, scores: list[float]) -> float:
        if self.kind == "mean":
            return statistics.geometric_mean(scores)
        return max(scores) if self.kind == "ceiling" else min(scores)


def ratios(
    title: str,
    select: Selector,
    stock: float | None = None,
    best: float | None = None,
    worst: float | None = None,
) -> list[Target]:
    return [
        Target(title, select, "mean", stock, "stock"),
        Target(title, select, "mean", best, "best peer"),
        Target(title, select, "worst", worst, "best peer"),
    ]


def all_targets() -> Iterator[Target]:
    ping_pongs = ("p2p/pingpong", "p2p/fresh")
    for title, smallest, kind, bound in (("0 B", 0, "worst", 0.95), ("16 KiB", 16384, "mean", 1.7)):
        target = Target(
            f"Ping-pong, {title} to 16 MiB",
            cases(*ping_pongs, sizes=(smallest, 16 << 20)),
            kind,
            bound,
            "vader",
            in_each_state=True,
        )
        yield from (target, replace(target, title=target.title + ", plain BTL", subject="plain"))
    yield Target(
        "8-byte latency above the raw hop",
        cases("p2p/pingpong", sizes=(8, 8)),
        "worst",
        2,
        "best peer",
        ABOVE_HOP,
        in_each_state=True,
    )
    yield Target(
        "8-byte message rate", cases("p2p/stream", sizes=(8, 8)), "worst", 2, "best peer", in_each_state=True
    )
    yield from ratios("Point-to-point", cases("p2p/"), 2, 1.25, 0.9)
    yield from ratios("Threads", cases("threads/"), 1.5, 1.1)
    yield from ratios("One-sided", cases("rma/"), 1.2, 1)
    yield from ratios("The eight collectives", cases("coll/"), 2, 1.25, 0.9)
    yield Target("Small broadcasts from one root", cases("morecoll/bcast_one_root"), "worst", 1, "stock")
    yield from ratios("Other collectives", cases("morecoll/"))
    yield from ratios("Making communicators", cases("comm/"))
    yield from ratios(
        "8 ranks on 2 cores",
        cases("coll/barrier", "coll/allreduce", "p2p/halo", "coll/alltoall", ranks=8),
        None,
        2,
        0.95,
    )
    for ranks in (8, 32):
        yield Target(
            f"Barrier and small allreduce, {ranks} ranks on 2 cores",
            cases("coll/barrier", "coll/allreduce", ranks=ranks, sizes=(0, 8)),
            "worst",
            2.5,
            "best peer",
        )
    for ranks in (2, 64):
        yield Target(f"MPI_Init, {ranks} ranks", cases("init/", ranks=ranks), "worst", 1, "vader")
    for title, prefix in (
        ("mpi4py", "mpi4py/"),
        ("NetPIPE", "netpipe/"),
        ("HPCC's rings", "hpcc/ring"),
        ("Intel MPI Benchmarks", "imb/"),
    ):
        yield from (Target(title, cases(prefix), kind, None, "vader") for kind in ("mean", "worst"))
    yield Target("HPCC's kernels", cases("hpcc/kernel"), "worst", 1, "vader")
    for ranks, total in ((16, 600), (64, 460), (256, 660)):
        for metric, bound in (("shared KiB", 256), ("with page tables KiB", total)):
            yield Target(
                f"Memory per rank, {ranks} ranks",
                cases("memory/", ranks=ranks),
                "ceiling",
                bound,
                metric=metric,
            )
    yield Target("Floods and rooted collectives", cases("growth/"), "ceiling", 2, metric="growth MiB")
    yield Target("140,000 sends, the last wanted first", cases("backlog/"), "ceiling", 1, metric="s")
    yield Target("A rank that waits 3 s", cases("idle/"), "ceiling", 5, metric="% CPU")
    for kind in ("mean", "worst"):
        yield Target(
            "Control: vader against itself", lambda step: True, kind, None, "vader", subject="control"
        )


def judge(target: Target, cells: Sequence[Cell], losses: Mapping[tuple[str, Step], str]) -> list[str] | None:
    """A row of the summary: title, measure, goal, result, detail, verdict. None if the run left it out."""
    chosen = [
        cell
        for cell in cells
        if target.select(cell.step)
        and (cell.metric == target.metric if target.metric else cell.metric != ABOVE_HOP)
    ]
    ceiling = target.kind == "ceiling"
    scores = [(score, cell) for cell in chosen if (score := target.score(cell)) is not None]
    lost = [step for name, step in losses if name == target.subject and target.select(step)]
    if not scores and not lost:
        return None

    by_state = {
        state: target.combine([score for score, cell in scores if cell.state == state])
        for state in sorted({cell.state for _, cell in scores})
    }
    details = [
        f"{state}: {figure(score)}" for state, score in by_state.items() if len(by_state) > 1 and state.hop
    ]
    result = target.combine([score for score, _ in scores]) if scores else math.nan
    if target.kind != "mean" and len({cell.step for _, cell in scores}) > 1:
        details.append("at " + next(label(cell.step) for score, cell in scores if score == result))
    ran = {name for _, cell in scores for name in cell.medians}
    if scores and (absent := [name for name in RIVALS.get(target.rival, ()) if name not in ran]):
        details.append("without " + ", ".join(absent))
    if lost:
        details.append(f"no result for {label(lost[0])}")

    measure = f"{target.metric}, highest" if ceiling else f"x {target.rival}, {target.kind}"
    shown = figure(result) if scores else "-"
    if target.bound is None:
        return [target.title, measure, "-", shown, "; ".join(details), "-"]
    judged = list(by_state.values()) if target.in_each_state else [result]
    hit = not lost and all(score <= target.bound if ceiling else score >= target.bound for score in judged)
    goal = f"{'at most' if ceiling else 'at least'} {target.bound:g}"
    return [target.title, measure, goal, shown, "; ".join(details), "hit" if hit else "MISS"]
