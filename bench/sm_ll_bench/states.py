"""Finds the core states of a run in its raw hop times."""

import bisect
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .job import Sample
from .plan import Step

REACH = 1.4  # A state holds the hops within this factor of its own; kStateGap in trial.hpp.
RAREST = 0.03  # A smaller share of the samples is noise, not a state.
FAR_NS = 130  # Only the name depends on this.


class State(NamedTuple):
    hop: float

    @property
    def name(self) -> str:
        return "near" if self.hop < FAR_NS else "far"

    def __str__(self) -> str:
        return f"{self.name} {self.hop:.0f} ns" if self.hop else "-"


STATELESS = State(0)


def find_states(hops: Iterable[float]) -> list[State]:
    """Takes the densest band of hops as a state, removes all that it reaches, and repeats."""
    left = sorted(hop for hop in hops if hop > 0)
    fewest = RAREST * len(left)
    states = []
    while left:
        count, first = max((bisect.bisect_right(left, hop * REACH) - i, i) for i, hop in enumerate(left))
        if count < fewest:
            break
        states.append(State(left[first + count // 2]))
        left = [hop for hop in left if state_of(hop, states) is None]
    return sorted(states)


def state_of(hop: float, states: Sequence[State]) -> State | None:
    if hop == 0:
        return STATELESS
    distance, state = min(((max(hop / s.hop, s.hop / hop), s) for s in states), default=(0, None))
    return state if distance <= REACH else None


class Coverage:
    """In which states each step has had a turn of every contender."""

    def __init__(self) -> None:
        self.latest = ""  # The name of the last sample's state.
        self._missing: dict[Step, set[str]] = {}

    def glance(self, samples: Sequence[Sample]) -> set[str]:
        names = [State(sample.hop).name for sample in samples if sample.hop > 0]
        self.latest = names[-1] if names else ""
        return set(names)

    def add_turn(self, step: Step, turn: Sequence[Sequence[Sample]]) -> None:
        """The turn has one list of samples for each contender."""
        missing = self._missing.setdefault(step, {"near", "far"})
        missing -= missing.intersection(*[self.glance(samples) for samples in turn])

    def lacking(self) -> list[tuple[Step, str]]:
        return [(step, name) for step, names in self._missing.items() for name in sorted(names)]
