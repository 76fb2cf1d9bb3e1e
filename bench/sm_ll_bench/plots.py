"""SVG plots. Importing matplotlib takes a second, so this module is loaded last."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from .cells import ABOVE_HOP, Cell
from .contenders import PEERS, STOCK
from .text import label


def plot_ratios(folder: Path, cells: Sequence[Cell], subject: str) -> None:
    """For each group: how many times better the subject is on each case, in each state."""
    for group in dict.fromkeys(cell.step.group for cell in cells):
        rated = [
            cell
            for cell in cells
            if cell.step.group == group and cell.metric != ABOVE_HOP and cell.ratio(subject, PEERS)
        ]
        if not rated:
            continue
        names = {cell.step: label(cell.step) for cell in rated}
        rows = [names[cell.step] + ("" if cell.metric == "us" else f" ({cell.metric})") for cell in rated]
        figure = Figure(figsize=(11, 1.6 + 0.2 * len(set(rows))), layout="constrained")
        panels = figure.subplots(1, 2, sharey=True, sharex=True)
        order = list(dict.fromkeys(rows))
        for axes, (title, rivals) in zip(panels, (("stock", STOCK), ("the best peer", PEERS))):
            for state in sorted({cell.state for cell in rated}):
                points = [
                    (ratio, order.index(row))
                    for row, cell in zip(rows, rated)
                    if cell.state == state and (ratio := cell.ratio(subject, rivals))
                ]
                axes.scatter([x for x, _ in points], [y for _, y in points], label=str(state))
            axes.axvline(1, color="black", linewidth=1)
            axes.set_xscale("log", base=2)
            axes.xaxis.set_major_formatter(FormatStrFormatter("%.3g"))
            axes.set_xlabel(f"{subject}: times better than {title}")
            axes.grid(alpha=0.3)
        panels[0].set_yticks(range(len(order)), order, fontsize=8)
        panels[0].set_ylim(len(order) - 0.5, -0.5)
        if any(cell.state.hop for cell in rated):
            panels[1].legend(title="core state")
        figure.savefig(folder / f"{group}.svg")


Point = tuple[float, float]  # KiB per rank, microseconds


def plot_tradeoff(path: Path, panels: Mapping[str, Mapping[str, Mapping[str, Point]]]) -> None:
    """panels[row title][column title][contender]"""
    columns = max(map(len, panels.values()))
    figure = Figure(figsize=(4.2 * columns + 2.5, 3.1 * len(panels) + 0.5), layout="constrained")
    names = list(dict.fromkeys(name for row in panels.values() for points in row.values() for name in points))
    handles = {}
    for line, (row_title, row) in zip(figure.subplots(len(panels), columns, squeeze=False), panels.items()):
        for axes, (column_title, points) in zip(line, row.items()):
            ours = sorted(point for name, point in points.items() if name.startswith("sm_ll"))
            axes.plot([x for x, _ in ours], [y for _, y in ours], color="lightgrey", zorder=0)
            for name, point in points.items():
                handles[name] = axes.scatter(
                    *point,
                    color=f"C{names.index(name)}",
                    s=45,
                    marker="o" if name.startswith("sm_ll") else "X",
                )
            axes.set(
                title=f"{row_title}: {column_title}",
                xscale="log",
                ylabel="microseconds",
                xlabel="KiB per rank, with page tables",
            )
            axes.set_ylim(0, 1.15 * max(y for _, y in points.values()))
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter(FormatStrFormatter("%g"))
            axes.xaxis.set_minor_formatter(NullFormatter())
            axes.title.set_fontsize(10)
            axes.grid(alpha=0.3)
    legend = figure.legend(handles.values(), handles.keys(), loc="upper left", bbox_to_anchor=(1, 0.95))
    figure.savefig(path, bbox_inches="tight", bbox_extra_artists=[legend])
