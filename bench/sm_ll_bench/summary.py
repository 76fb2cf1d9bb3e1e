"""A run in three short tables: the means, the losses, and memory and waiting."""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from .cells import Cell
from .contenders import PEERS, STOCK
from .plan import BUSY_GROUPS, Step
from .text import figure, label, shape_text, table

LOSSES_SHOWN = 3  # of each group and shape
Losses = Mapping[tuple[str, Step], str]


def family(step: Step) -> tuple[str, str]:
    """The title and shape under which a step counts toward a mean."""
    kind = step.case.split("/")[0]
    mixed = step.group in BUSY_GROUPS and kind != step.group
    return f"{step.group}: {kind}" if mixed else step.group, shape_text(step.shape)


def families(cells: Sequence[Cell]) -> dict[tuple[str, str], list[Cell]]:
    found = defaultdict(list)
    for cell in cells:
        if cell.step.is_timing:
            found[family(cell.step)].append(cell)
    titles = list(dict.fromkeys(title for title, _ in found))
    return dict(sorted(found.items(), key=lambda item: titles.index(item[0][0])))


def rated(cells: Sequence[Cell], subject: str, rivals: Sequence[str]) -> list[tuple[float, Cell]]:
    """The lowest ratio first."""
    found = [(ratio, cell) for cell in cells if (ratio := cell.ratio(subject, rivals))]
    return sorted(found, key=lambda pair: pair[0])


def mean_text(scores: Sequence[tuple[float, Cell]]) -> str:
    """The geometric mean, and then that of each core state if there were several."""
    if not scores:
        return "-"
    by_state = defaultdict(list)
    for ratio, cell in sorted(scores, key=lambda pair: pair[1].state):
        by_state[cell.state.name].append(ratio)
    parts = ", ".join(
        f"{name} {figure(statistics.geometric_mean(found))}" for name, found in by_state.items()
    )
    mean = figure(statistics.geometric_mean(ratio for ratio, _ in scores))
    return f"{mean} ({parts})" if len(by_state) > 1 else mean


def means(cells: Sequence[Cell], names: Sequence[str], losses: Losses) -> str:
    subject = names[0]
    rivals: dict[str, Sequence[str]] = {"stock": STOCK, "best peer": PEERS}
    rivals |= {name: [name] for name in names[1:] if name not in PEERS}
    rows = []
    for key, members in families(cells).items():
        scores = rated(members, subject, PEERS)
        slower = {cell.step for ratio, cell in scores if ratio < 1}
        lacking = dict.fromkeys(name for name, step in losses if step.is_timing and family(step) == key)
        rows.append(
            [
                *key,
                *(mean_text(rated(members, subject, party)) for party in rivals.values()),
                f"{len(slower)} of {len({cell.step for _, cell in scores})}"
                + (f"; {', '.join(lacking)} did not finish" if lacking else ""),
                figure(scores[0][0] if scores else None),
            ]
        )
    return table(["Group", "Shape", *(f"x {name}" for name in rivals), "Cases lost", "Worst"], rows)


def worst_losses(cells: Sequence[Cell], subject: str) -> str:
    rows = []
    for (_, shape), members in families(cells).items():
        worst: dict[Step, list[str]] = {}
        for ratio, cell in rated(members, subject, PEERS):
            if ratio < 1:
                winner = min((name for name in PEERS if name in cell.medians), key=cell.medians.__getitem__)
                worst.setdefault(cell.step, [label(cell.step), shape, str(cell.state), figure(ratio), winner])
        rows += list(worst.values())[:LOSSES_SHOWN]
    return table(["Case", "Shape", "State", "x best peer", "Fastest"], rows)


def figures(cell: Cell, names: Sequence[str], losses: Losses) -> list[str]:
    return [
        figure(cell.medians[name]) if name in cell.medians else losses.get((name, cell.step), "-")
        for name in names
    ]


def resources(cells: Sequence[Cell], names: Sequence[str], losses: Losses) -> str:
    chosen = [cell for cell in cells if not cell.step.is_timing and not cell.metric.startswith("of which")]
    chosen.sort(key=lambda cell: (not cell.step.weighs_memory, cell.step.case, cell.step.ranks))
    rows = [
        [label(cell.step), str(cell.step.ranks), cell.metric, *figures(cell, names, losses)]
        for cell in chosen
    ]
    return table(["Case", "Ranks", "Unit", *names], rows)


def summary(cells: Sequence[Cell], names: Sequence[str], losses: Losses) -> str:
    parts = {
        "Speed": means(cells, names, losses),
        f"Losses, up to {LOSSES_SHOWN} of each group and shape": worst_losses(cells, names[0]),
        "Memory per rank, and waiting": resources(cells, names, losses),
    }
    return "\n".join(f"### {title}\n\n{text}" for title, text in parts.items() if text)
