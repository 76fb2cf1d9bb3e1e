"""SVG plots. Importing matplotlib takes a second, so this module is loaded last."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from .cells import Cell
from .contenders import PEERS, STOCK
from .text import label, shape_text


def plot_ratios(folder: Path, cells: Sequence[Cell], subject: str) -> None:
    """For each group: how many times better the subject is on each case, in each shape and state."""
    for group in dict.fromkeys(cell.step.group for cell in cells):
        rated = [cell for cell in cells if cell.step.group == group and cell.ratio(subject, PEERS)]
        if not rated:
            continue
        rows = [label(cell.step) + ("" if cell.metric == "us" else f" ({cell.metric})") for cell in rated]
        order = list(dict.fromkeys(rows))
        shapes = list(dict.fromkeys(cell.step.shape for cell in rated))
        figure = Figure(figsize=(13, 2 + 0.2 * len(order)), layout="constrained")
        panels = figure.subplots(1, 2, sharey=True, sharex=True)
        for axes, (title, rivals) in zip(panels, (("stock", STOCK), ("the best peer", PEERS))):
            for shape, state in dict.fromkeys((cell.step.shape, cell.state) for cell in rated):
                points = [
                    (ratio, order.index(row))
                    for row, cell in zip(rows, rated)
                    if (cell.step.shape, cell.state) == (shape, state)
                    and (ratio := cell.ratio(subject, rivals))
                ]
                axes.scatter(
                    [x for x, _ in points],
                    [y for _, y in points],
                    color=f"C{shapes.index(shape)}",
                    marker="x" if state.name == "far" else "o",
                    label=shape_text(shape) + (f", {state}" if state.hop else ""),
                )
            axes.axvline(1, color="black", linewidth=1)
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
            axes.set_xlabel(f"{subject}: times better than {title}")
            axes.grid(alpha=0.3)
        panels[0].set_yticks(range(len(order)), order, fontsize=8)
        panels[0].set_ylim(len(order) - 0.5, -0.5)
        panels[1].legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
        figure.savefig(folder / f"{group}.svg")
