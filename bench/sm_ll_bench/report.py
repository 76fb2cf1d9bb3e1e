"""The results of a comparison as Markdown and CSV."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

from . import host
from .cells import Cell
from .contenders import PEERS, STOCK, Contender
from .plan import Step
from .records import Ledger, write_csv
from .summary import figures, summary
from .text import figure, label, shape_text, table


def paragraph(text: str) -> str:
    return textwrap.fill(text, 110, break_on_hyphens=False) + "\n"


def conditions(command: str, cells: Sequence[Cell], ledger: Ledger) -> str:
    states = ", ".join(str(state) for state in sorted({cell.state for cell in cells}) if state.hop)
    text = f"Measured with `{command}` on {host.describe()}."
    if states:
        text += f" Core states seen, by their raw cache-line hop: {states}."
    notes = "".join(f"- {note}\n" for note in ledger.notes)
    return paragraph(text) + (notes and "\n" + notes)


def group_table(cells: Sequence[Cell], names: Sequence[str], ledger: Ledger) -> str:
    """The ratios are those of the first contender."""
    shown = [
        name
        for name in names
        if any(name in cell.medians or (name, cell.step) in ledger.losses for cell in cells)
    ]
    rows = [
        [
            label(cell.step),
            str(cell.state),
            cell.metric,
            *figures(cell, shown, ledger.losses),
            figure(cell.ratio(names[0], STOCK)),
            figure(cell.ratio(names[0], PEERS)),
        ]
        for cell in cells
    ]
    return table(["Case", "State", "Unit", *shown, "x stock", "x best"], rows)


def details(cells: Sequence[Cell], names: Sequence[str], ledger: Ledger) -> str:
    sections: dict[str, list[Cell]] = {}
    for cell in cells:
        sections.setdefault(f"{cell.step.group}, {shape_text(cell.step.shape)}", []).append(cell)
    return "\n".join(
        f"### {title}\n\n" + group_table(members, names, ledger) for title, members in sections.items()
    )


def write_ratios(path: Path, cells: Sequence[Cell], names: Sequence[str]) -> None:
    write_csv(
        path,
        [*Step._fields, "metric", "state_hop_ns", "contender", "median", "x_stock", "x_best_peer"],
        (
            [
                *cell.step,
                cell.metric,
                round(cell.state.hop),
                name,
                cell.medians[name],
                cell.ratio(name, STOCK),
                cell.ratio(name, PEERS),
            ]
            for cell in cells
            for name in names
            if name in cell.medians
        ),
    )


def write_report(
    folder: Path, command: str, contenders: Sequence[Contender], cells: Sequence[Cell], ledger: Ledger
) -> str:
    """Returns the text for the terminal, which ends with the summary."""
    names = [contender.name for contender in contenders]
    write_ratios(folder / "ratios.csv", cells, names)
    legend = paragraph(
        f"Figures are medians within one core state. A ratio above 1 is a win for {names[0]}. "
        "Stock is the better of vader and sm on each case, and the best peer the best of those, ucx and "
        "intel, as far as they ran it. Means are geometric, over cases and core states. In a shape such as "
        "'2 of 32 ranks, 12 senders', two ranks are timed after 12 others have talked to both. A case is "
        "lost if the best peer was faster in any state."
    )
    overview = "\n".join(
        [
            "## Summary\n",
            conditions(command, cells, ledger),
            table(["Contender", "Is"], [[contender.name, contender.description] for contender in contenders]),
            legend,
            summary(cells, names, ledger.losses),
        ]
    )
    every_case = "## Every case\n\n" + details(cells, names, ledger)
    (folder / "performance.md").write_text(overview + "\n" + every_case)
    return every_case + "\n" + overview
