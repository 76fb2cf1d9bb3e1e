"""Every sample of a run, and everything that went wrong in it."""

import csv
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .contenders import Contender
from .job import JobError, Sample
from .plan import Step


class Record(NamedTuple):
    contender: str
    step: Step
    sample: Sample


@dataclass
class Ledger:
    records: list[Record] = field(default_factory=list)
    losses: dict[tuple[str, Step], str] = field(default_factory=dict)  # why a step has no figure
    notes: list[str] = field(default_factory=list)
    ours_failed: bool = False

    def add(self, contender: Contender, step: Step, samples: Iterable[Sample]) -> None:
        self.records += [Record(contender.name, step, sample) for sample in samples]

    def lose(self, contender: Contender, steps: Sequence[Step], error: JobError) -> None:
        for step in steps:
            self.losses[contender.name, step] = error.kind
        first = steps[0]
        where = f"{first.case} at {first.size} B" if first.size else first.case
        more = f" and {len(steps) - 1} more" if len(steps) > 1 else ""
        note = f"{contender.name} {error.kind} on {where}{more}, {first.ranks} ranks: {error}"
        print("\n" + note, file=sys.stderr)
        self.notes.append(note.splitlines()[0].rstrip(":"))
        self.ours_failed |= contender.lane is not None

    def write_samples(self, path: Path) -> None:
        write_csv(
            path,
            ["contender", *Step._fields, "metric", "value", "hop_ns"],
            ([record.contender, *record.step, *record.sample] for record in self.records),
        )


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
