"""Memory against latency: sm_ll at several budgets, beside vader at several settings of its own."""

from collections.abc import Sequence
from pathlib import Path

from .cells import ABOVE_HOP, Cell
from .contenders import Contender, system_contender
from .plan import Heat, Step
from .records import Ledger, write_csv
from .report import conditions, paragraph
from .text import figure, size_text, table

SIZES = (8, 4096, 1 << 20)
SHARED = "shared KiB"
TOTAL = "with page tables KiB"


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


def sweep_heat(ranks: int, rounds: int) -> Heat:
    steps = [
        Step("memory", "memory/footprint", ranks, 0),
        *(Step("latency", "p2p/pingpong", ranks, s) for s in SIZES),
    ]
    return Heat(steps, sweeps=rounds, patience=30 + ranks, cores=None)


def write_tradeoff(
    folder: Path, command: str, names: Sequence[str], cells: Sequence[Cell], ledger: Ledger
) -> str:
    """Returns the text for the terminal."""
    from .plots import Point, plot_tradeoff

    memory = {(cell.step.ranks, cell.metric): cell.medians for cell in cells if cell.step.group == "memory"}
    timed = {
        (cell.step.ranks, cell.state, cell.step.size): cell.medians
        for cell in cells
        if cell.step.group == "latency" and cell.metric != ABOVE_HOP
    }
    rows = []
    panels: dict[str, dict[str, dict[str, Point]]] = {}
    for ranks, state in sorted({key[:2] for key in timed}):
        for name in names:
            latencies = [timed.get((ranks, state, size), {}).get(name) for size in SIZES]
            if not any(latencies):
                continue
            total = memory[ranks, TOTAL][name]
            rows.append((ranks, state, name, [memory[ranks, SHARED][name], total, *latencies]))
            row = panels.setdefault(f"{ranks} ranks" + (f", {state}" if state.hop else ""), {})
            for size, latency in zip(SIZES, latencies):
                if latency:
                    row.setdefault(size_text(size), {})[name] = (total, latency)

    write_csv(
        folder / "memory-latency.csv",
        [
            "ranks",
            "state_hop_ns",
            "transport",
            "shared_kib",
            "with_page_tables_kib",
            *(f"us_at_{size}_bytes" for size in SIZES),
        ],
        ([ranks, round(state.hop), name, *values] for ranks, state, name, values in rows),
    )
    if panels:
        plot_tradeoff(folder / "memory-latency.svg", panels)
    text = "\n".join(
        [
            "## Memory against latency\n",
            conditions(command, cells, ledger),
            paragraph(
                "Memory is per rank, after every rank has talked to every rank. Latency is half a round trip "
                "between two of the ranks, while the others sleep."
            ),
            table(
                [
                    "Ranks",
                    "State",
                    "Transport",
                    "Shared KiB",
                    "With page tables",
                    *(f"{size_text(size)}, us" for size in SIZES),
                ],
                [[str(ranks), str(state), name, *map(figure, values)] for ranks, state, name, values in rows],
            ),
        ]
    )
    (folder / "memory-latency.md").write_text(text)
    return text
