"""Memory against latency as one picture of at most three panels, with each point named in place."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from matplotlib.transforms import Bbox

from .cells import Cell
from .text import figure, size_text
from .tradeoff import SIZES, TOTAL

Point = tuple[float, float]  # MiB per rank, microseconds
NAMES = {
    "vader": "Open MPI (vader)",
    "sm": "Open MPI 5 (sm)",
    "ucx": "UCX",
    "intel": "Intel MPI",
    "plain": "sm_ll as a plain BTL",
}
OUR_COLOUR = "#0b62c4"
COLOURS = {"vader": "#c4510b", "sm": "#8a6d00", "ucx": "#8250df", "intel": "#bf2f6e"}
# Where a point's name may stand, the best first: the offset in points, and the side that faces the point.
PLACES = [
    ((sign * 9, rise), "left" if sign > 0 else "right")
    for rise in (0, 11, -11, 22, -22, 33, -33, 44, -44)
    for sign in (1, -1)
]


def choose_cells(cells: Sequence[Cell]) -> tuple[Mapping[str, float], list[Cell]]:
    """Memory and latencies of one shape in one state: the most complete, and then the fullest node."""
    memory = {
        cell.step.ranks: cell.medians
        for cell in cells
        if (cell.step.case, cell.metric) == ("memory/footprint", TOTAL)
    }
    choices: dict[object, list[Cell]] = {}
    for cell in cells:
        if cell.step.case == "p2p/pingpong" and cell.step.size in SIZES and cell.step.ranks in memory:
            choices.setdefault((cell.step.shape, cell.state), []).append(cell)

    def merit(choice: Sequence[Cell]) -> tuple[int, int, int, float]:
        step = choice[0].step
        points = sum(len(cell.medians.keys() & memory[step.ranks].keys()) for cell in choice)
        return points, step.ranks, step.senders or 0, choice[0].state.hop

    best: list[Cell] = max(choices.values(), key=merit, default=[])
    return memory[best[0].step.ranks] if best else {}, sorted(best, key=lambda cell: cell.step.size)


def is_ours(name: str) -> bool:
    return name.startswith("sm_ll")


def colour(name: str) -> str:
    return OUR_COLOUR if is_ours(name) else COLOURS.get(name, "#555555")


def draw_points(axes: Axes, points: Mapping[str, Point]) -> None:
    budgets = sorted(point for name, point in points.items() if is_ours(name))
    axes.plot(*zip(*budgets), color=OUR_COLOUR, alpha=0.3)
    for name, point in points.items():
        axes.scatter(*point, color=colour(name), marker="D" if is_ours(name) else "o", s=55, zorder=3)
    memories, latencies = zip(*points.values())
    axes.set(xscale="log", xlim=(min(memories) / 2, max(memories) * 2.5), ylim=(0, 1.15 * max(latencies)))
    axes.set_xlabel("Memory per rank, MiB (log scale)")
    axes.set_ylabel("Time per message, microseconds")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)


def name_points(axes: Axes, points: Mapping[str, Point]) -> None:
    """Each name takes the first place where it covers nothing and stays in the panel."""
    spots = [axes.transData.transform(point) for point in points.values()]
    taken: list[Bbox] = []
    for name, point in points.items():
        style = {"color": colour(name), "weight": "bold" if is_ours(name) else "normal"}
        text = axes.annotate(
            NAMES.get(name, name), point, (0, 0), textcoords="offset points", va="center", **style
        )
        for offset, side in [*PLACES, PLACES[0]]:
            text.set(position=offset, horizontalalignment=side)
            box = text.get_window_extent()
            inside = axes.bbox.x0 <= box.x0 and box.x1 <= axes.bbox.x1
            if inside and not box.count_overlaps(taken) and not box.padded(9).count_contains(spots):
                break
        taken.append(box)
        if abs(offset[1]) > 11:
            line = {"arrowstyle": "-", "color": style["color"], "linewidth": 0.5}
            axes.annotate("", point, offset, textcoords="offset points", arrowprops=line)


def plot_memory_against_latency(path: Path, cells: Sequence[Cell]) -> None:
    """Draws nothing unless the run has both for one rank count."""
    memory, timed = choose_cells(cells)
    panels = {
        cell.step.size: {
            name: (memory[name] / 1024, us) for name, us in cell.medians.items() if name in memory
        }
        for cell in timed
    }
    if not panels or not all(panels.values()):
        return
    step, state = timed[0].step, timed[0].state
    picture = Figure(figsize=(max(4.3 * len(panels), 9), 4.6), layout="constrained")
    picture.suptitle(f"Memory and message time in a job of {step.ranks} ranks: lower left is better", size=14)
    note = "Time: ping-pong, one way, between two of the ranks, while any others sleep"
    note += f"; a cache line takes {figure(state.hop)} ns between their cores" if state.hop else ""
    picture.supxlabel(
        f"{note}.\nMemory: shared memory and page tables, after every rank has talked to every rank.", size=10
    )
    row = picture.subplots(1, len(panels), squeeze=False)[0]
    for axes, (size, points) in zip(row, panels.items()):
        axes.set_title(f"Messages of {size_text(size)}")
        draw_points(axes, points)
    picture.draw_without_rendering()
    picture.set_layout_engine("none")
    for axes, points in zip(row, panels.values()):
        name_points(axes, points)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        picture.savefig(path, metadata={"Date": None})
