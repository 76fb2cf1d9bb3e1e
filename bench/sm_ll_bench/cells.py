"""Medians by case and core state, and the ratios between contenders."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from .plan import Step
from .records import Record
from .states import State, find_states, state_of


@dataclass(frozen=True)
class Cell:
    """One figure for each contender. In every metric, less is better."""

    step: Step
    metric: str
    state: State
    medians: Mapping[str, float]
    # False if a contender ran the step but never in this state: it might have been the best.
    comparable: bool = True

    def ratio(self, subject: str, rivals: Sequence[str]) -> float | None:
        """How many times better the subject is than the best of the rivals."""
        theirs = [self.medians[name] for name in rivals if name in self.medians]
        if not self.comparable or not theirs or not self.medians.get(subject) or not min(theirs):
            return None
        return min(theirs) / self.medians[subject]


def make_cells(records: Iterable[Record]) -> list[Cell]:
    records = list(records)
    states = find_states(record.sample.hop for record in records)
    values: dict[tuple[Step, str], dict[State, dict[str, list[float]]]]
    values = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    runners: dict[Step, set[str]] = defaultdict(set)
    for contender, step, (metric, value, hop) in records:
        runners[step].add(contender)
        if (state := state_of(hop, states)) is None:
            continue
        values[step, metric][state][contender].append(value)
    return [
        Cell(
            step,
            metric,
            state,
            {name: statistics.median(samples) for name, samples in seen.items()},
            set(seen) == runners[step],
        )
        for (step, metric), by_state in values.items()
        for state, seen in sorted(by_state.items())
    ]
