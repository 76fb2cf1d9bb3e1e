"""Runs heats: the contenders in turn, each sm_ll job proved by its counters."""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from . import host
from .contenders import Contender
from .job import FAILED, TIMED_OUT, Job, JobError, Launch, Sample
from .plan import Heat, Step
from .records import Ledger
from .states import Coverage

SAMPLES_PER_TURN = 3
OUR_PATIENCE = 60  # A time-out of sm_ll fails the run, so it must mean a hang and not a busy machine.
STARTED = time.monotonic()


def progress(text: str) -> None:
    line = f"[{time.monotonic() - STARTED:4.0f} s] {text}"
    print(f"\r{line}\033[K" if sys.stderr.isatty() else line + "\n", end="", file=sys.stderr, flush=True)


def memory_totals(samples: Sequence[Sample], counters: Mapping[str, float], ranks: int) -> list[Sample]:
    """sm_ll is charged for what it has reserved, even where no rank has touched it."""
    measured = {sample.metric: sample.value for sample in samples}
    shared = max(measured["shared KiB"], counters.get("segment_bytes", 0) / 1024 / ranks)
    return [
        Sample("shared KiB", shared),
        Sample("with page tables KiB", shared + measured["page tables KiB"]),
    ]


def seating(heat: Heat) -> dict[int, list[int]]:
    """For each count of earlier senders: a pair from the two ends of the job, and then its senders."""
    counts = list(dict.fromkeys(step.senders for step in heat.steps if step.senders is not None))
    first_sender = len(counts)
    return {
        count: [seat, heat.ranks - 1 - seat, *range(first_sender, first_sender + count)]
        for seat, count in enumerate(counts)
    }


def schedule(heat: Heat) -> Iterator[tuple[int, Step]]:
    """With the sweep's number. Pairs finish before all ranks talk, which would add to their senders."""
    for (_, once), group in itertools.groupby(
        heat.steps, lambda step: (step.senders is None, step.weighs_memory)
    ):
        yield from itertools.product(range(1 if once else heat.sweeps), group)


class Round:
    """One launch of each of some contenders."""

    def __init__(self, heat: Heat, ledger: Ledger, title: str) -> None:
        self._heat = heat
        self._ledger = ledger
        self._title = title
        self._seating = seating(heat)
        self._jobs: list[Job] = []
        self._counters: dict[str, dict[str, float]] = {}
        self._coverage = Coverage()
        self._unproved: dict[str, list[tuple[Step, list[Sample]]]] = {}

    def run(self, contenders: Sequence[Contender]) -> None:
        heat = self._heat
        with contextlib.ExitStack() as stack:
            for contender in contenders:
                if any((contender.name, step) not in self._ledger.losses for step in heat.steps):
                    if heat.ranks > 2 or not heat.together:
                        progress(f"{self._title}: starting {contender.name}")
                    job = self._start(contender, stack)
                    if heat.ranks > 2:  # Small jobs mostly sleep while they start, so they may overlap.
                        self._await(job)
            for job in list(self._jobs):
                self._await(job)
            self._meet_senders()
            self._sweep()
            for job in list(self._jobs):
                job.dismiss()
                if heat.ranks > 2:  # Ranks may spin while they end.
                    self._await_end(job)
            for job in list(self._jobs):
                self._await_end(job)

    def _start(self, contender: Contender, stack: contextlib.ExitStack) -> Job:
        heat = self._heat
        launch = stack.enter_context(
            Launch(contender, heat.ranks, host.cores()[: heat.cores], heat.full_node)
        )
        options = ["--samples", str(SAMPLES_PER_TURN), "--ms", str(heat.sample_ms)]
        cases = dict.fromkeys(step.case for step in heat.steps)
        job = Job(launch, [*(heat.script or [str(contender.program)]), *options, *cases])
        stack.callback(job.dismiss)
        self._jobs.append(job)
        return job

    def _patience(self, job: Job) -> float:
        return self._heat.patience + (0 if job.launch.contender.lane is None else OUR_PATIENCE)

    def _await(self, job: Job) -> None:
        with self._losing(job, self._heat.steps):
            job.await_ranks(self._patience(job) + 5)

    def _await_end(self, job: Job) -> None:
        with self._losing(job, self._heat.steps[-1:]):
            job.launch.wait(OUR_PATIENCE)

    def _meet_senders(self) -> None:
        for job in list(self._jobs):
            with self._losing(job, self._heat.steps):
                for ranks in self._seating.values():
                    job.ask("meet", 0, self._patience(job), ranks)

    def _sweep(self) -> None:
        turns = list(schedule(self._heat))
        # Reading the counters loads every component, which would count as sm_ll's memory.
        weighed = max((index for index, (_, step) in enumerate(turns) if step.weighs_memory), default=0)
        paired = [index for index, (_, step) in enumerate(turns) if step.senders is not None]
        shown = None
        for index, (sweep, step) in enumerate(turns):
            if self._heat.together and shown != (shown := (sweep, step.group)):
                progress(f"{self._title}: {step.group}, turn {sweep + 1}")
            self._take_turns(step)
            if paired and index == paired[-1]:
                self._await_other_state()
            for job in list(self._jobs) if index >= weighed else ():
                self._enter_samples(job)

    def _await_other_state(self) -> None:
        deadline = time.monotonic() + self._heat.wait_for_states
        while self._jobs and (lacking := self._coverage.lacking()) and time.monotonic() < deadline:
            due = next((step for step, state in lacking if state == self._coverage.latest), None)
            if due is not None:
                self._take_turns(due)
                continue
            progress(f"{self._title}: waiting for {lacking[0][1]} cores")
            time.sleep(1)
            job, step = self._jobs[0], lacking[0][0]
            with self._losing(job, [step]):
                self._coverage.glance(job.ask(step.case, step.size, self._patience(job), self._pair(step)))

    def _pair(self, step: Step) -> list[int]:
        return self._seating[step.senders][:2] if step.senders is not None else []

    def _take_turns(self, step: Step) -> None:
        self._jobs = self._jobs[1:] + self._jobs[:1]  # Nobody always goes first.
        turn: list[list[Sample]] = []
        for job in list(self._jobs):
            contender = job.launch.contender
            if (contender.name, step) in self._ledger.losses:
                continue
            with self._losing(job, [step]):
                samples = job.ask(step.case, step.size, self._patience(job), self._pair(step))
                turn.append(samples)
                self._unproved.setdefault(contender.name, []).append((step, samples))
            if contender.lane is None and job in self._jobs:
                self._enter_samples(job)
        if step.senders is not None:
            self._coverage.add_turn(step, turn)

    def _enter_samples(self, job: Job) -> None:
        contender = job.launch.contender
        with self._losing(job, self._heat.steps):
            counters = self._prove(job)
            for step, samples in self._unproved.pop(contender.name, []):
                if step.weighs_memory:
                    samples = memory_totals(samples, counters, step.ranks)
                self._ledger.add(contender, step, samples)

    def _prove(self, job: Job) -> Mapping[str, float]:
        contender = job.launch.contender
        if contender.lane is not None and contender.name not in self._counters:
            answer = job.ask("witness", 0, self._patience(job), [0, self._heat.ranks - 1])
            counters = {sample.metric: sample.value for sample in answer}
            if objection := contender.objection(counters):
                raise JobError(FAILED, objection)
            self._counters[contender.name] = counters
        return self._counters.get(contender.name, {})

    @contextlib.contextmanager
    def _losing(self, job: Job, steps: Sequence[Step]) -> Iterator[None]:
        """An error ends the job. It costs the contender these steps; later rounds still try the others."""
        try:
            yield
        except JobError as error:
            if error.kind == TIMED_OUT and job.launch.contender.lane is None:
                first = self._heat.steps.index(steps[0])
                steps = self._heat.steps[first:]  # A peer that crawls here would crawl through the rest.
            self._ledger.lose(job.launch.contender, steps, error)
            self._jobs.remove(job)
            job.launch.stop()


def run_heat(heat: Heat, contenders: Sequence[Contender], ledger: Ledger) -> None:
    first = heat.steps[0]
    subject = "" if heat.together else f"{first.case if len(heat.steps) == 1 else first.group}, "
    for number in range(heat.rounds):
        title = f"{subject}{heat.ranks} ranks" + (
            f", job {number + 1} of {heat.rounds}" if heat.rounds > 1 else ""
        )
        for party in [contenders] if heat.together else [[contender] for contender in contenders]:
            Round(heat, ledger, title).run(party)
    measured = {(record.contender, record.step) for record in ledger.records}
    for contender in contenders:
        keys = [(contender.name, step) for step in heat.steps]
        if any(key in ledger.losses for key in keys):
            for key in set(keys) - measured:
                ledger.losses.setdefault(key, "not reached")
