"""Memory against latency: sm_ll at several budgets, beside vader at several settings of its own."""

from collections.abc import Sequence
from pathlib import Path

from . import host
from .cells import Cell
from .contenders import Contender, system_contender
from .plan import Heat, Shape, Step, footprint
from .records import Ledger, write_csv
from .report import conditions, paragraph
from .text import figure, shape_text, size_text, table

SIZES = (8, 4096, 1 << 20)
SHARED = "shared KiB"
TOTAL = "with page tables KiB"
STENCIL_FACE = 6272


def sweep_contenders(budgets: Sequence[int]) -> list[Contender]:
    ours = system_contender("sm_ll")
    vader = system_contender("vader")
    return [
        *(
            ours.tuned(f"sm_ll, {size_text(budget)}", {"btl_sm_ll_memory_per_rank": str(budget)})
            for budget in budgets
        ),
        ours.tuned("sm_ll, default", {}),
        vader.tuned("vader, default", {}),
        vader.tuned("vader, no fast boxes", {"btl_vader_fbox_max": "0"}),
    ]


def usual_ranks() -> list[int]:
    cores = len(host.cores())
    return sorted({32, 128, *([min(cores, 512)] if cores > 2 else [])})


def shape_for(ranks: int) -> Shape:
    return Shape(ranks, min(12 if ranks <= 32 else 26, ranks - 2) or None)


def sweep_heat(ranks: int, rounds: int) -> Heat:
    steps = [Step("latency", "p2p/pingpong", ranks, size, shape_for(ranks).senders) for size in SIZES]
    if 2 < ranks <= len(host.cores()):
        steps.append(Step("stencil", "stencil/stencil", ranks, STENCIL_FACE))
    return Heat([*steps, footprint(ranks)], sweeps=rounds, patience=30 + ranks, cores=None, full_node=True)


def write_tradeoff(
    folder: Path, command: str, names: Sequence[str], cells: Sequence[Cell], ledger: Ledger
) -> str:
    """Returns the text for the terminal."""
    memory = {(cell.step.ranks, cell.metric): cell.medians for cell in cells if cell.step.group == "memory"}
    stencil = {cell.step.ranks: cell.medians for cell in cells if cell.step.group == "stencil"}
    timed = {
        (cell.step.ranks, cell.state, cell.step.size): cell.medians
        for cell in cells
        if cell.step.group == "latency"
    }
    columns = {"shared_kib": "Shared KiB", "with_page_tables_kib": "With page tables"}
    columns |= {f"us_at_{size}_bytes": f"{size_text(size)}, us" for size in SIZES}
    columns |= {"stencil_us": "Stencil, us"} if stencil else {}
    rows = []
    for ranks, state in sorted({key[:2] for key in timed}):
        latencies = [timed.get((ranks, state, size), {}) for size in SIZES]
        sources = [*(memory.get((ranks, metric), {}) for metric in (SHARED, TOTAL)), *latencies]
        sources += [stencil.get(ranks, {})] if stencil else []
        rows += [
            (ranks, state, name, [source.get(name) for source in sources])
            for name in names
            if any(name in medians for medians in latencies)
        ]

    write_csv(
        folder / "memory-latency.csv",
        ["ranks", "state_hop_ns", "transport", *columns],
        ([ranks, round(state.hop), name, *values] for ranks, state, name, values in rows),
    )
    text = "\n".join(
        [
            "## Memory against latency\n",
            conditions(command, cells, ledger),
            paragraph(
                "Latency is half a round trip between the first and the last rank, after some other senders "
                "have talked to both and gone to sleep. Memory is per rank, in the same job, after every "
                "rank has talked to every rank."
                + (" The stencil is one exchange of all ranks with 26 neighbours each." if stencil else "")
            ),
            table(
                ["Shape", "State", "Transport", *columns.values()],
                [
                    [shape_text(shape_for(ranks)), str(state), name, *map(figure, values)]
                    for ranks, state, name, values in rows
                ],
            ),
        ]
    )
    (folder / "memory-latency.md").write_text(text)
    return text
