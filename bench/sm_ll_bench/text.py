"""Figures and tables as text. A table reads well in a terminal, and is Markdown too."""

from collections.abc import Sequence

from .plan import Shape, Step


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.0f}" if value >= 99.95 else f"{value:#.3g}" if value else "0"


def size_text(size: int) -> str:
    for unit, name in ((1 << 20, "MiB"), (1 << 10, "KiB")):
        if size and size % unit == 0:
            return f"{size // unit} {name}"
    return f"{size} B"


def label(step: Step) -> str:
    sized = step.size or step.case == "p2p/pingpong"
    return step.case + (f" {size_text(step.size)}" if sized else "")


def shape_text(shape: Shape) -> str:
    if shape.senders is None:
        return f"{shape.ranks} ranks"
    return f"2 of {shape.ranks} ranks, {shape.senders} senders"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    if not rows:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "".join("| " + " | ".join(map(str.ljust, line, widths)) + " |\n" for line in lines)
