"""Runs heats: the contenders in turn, each sm_ll job proved by its counters."""

import contextlib
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

from . import host
from .contenders import Contender
from .job import FAILED, TIMED_OUT, Job, JobError, Launch, Sample
from .plan import Heat, Step
from .records import Ledger

SAMPLES_PER_TURN = 3
OUR_PATIENCE = 60  # A time-out of sm_ll fails the run, so it must mean a hang and not a busy machine.
STARTED = time.monotonic()


def progress(text: str) -> None:
    line = f"[{time.monotonic() - STARTED:4.0f} s] {text}"
    print(f"\r{line}\033[K" if sys.stderr.isatty() else line + "\n", end="", file=sys.stderr, flush=True)


def memory_totals(samples: Sequence[Sample], counters: Mapping[str, float], ranks: int) -> list[Sample]:
    """sm_ll reserves its whole segment, so it is charged for that even where no rank has touched it."""
    measured = {sample.metric: sample.value for sample in samples}
    shared = max(measured["shared KiB"], counters.get("segment_bytes", 0) / 1024 / ranks)
    return [
        Sample("shared KiB", shared),
        Sample("with page tables KiB", shared + measured["page tables KiB"]),
    ]


class Round:
    """One launch of each of some contenders."""

    def __init__(self, heat: Heat, ledger: Ledger) -> None:
        self._heat = heat
        self._ledger = ledger
        self._jobs: list[Job] = []
        self._counters: dict[str, dict[str, float]] = {}

    def run(self, contenders: Sequence[Contender]) -> None:
        heat = self._heat
        with contextlib.ExitStack() as stack:
            for contender in contenders:
                if any((contender.name, step) not in self._ledger.losses for step in heat.steps):
                    job = self._start(contender, stack)
                    if heat.ranks > 2:  # Small jobs mostly sleep while they start, so they may overlap.
                        self._await(job)
            for job in list(self._jobs):
                self._await(job)
            for sweep in range(heat.sweeps):
                for step in heat.steps:
                    if sweep == 0 or step.case != "memory/footprint":
                        self._take_turns(step)
            for job in self._jobs:
                job.dismiss()
            for job in list(self._jobs):
                with self._losing(job, heat.steps[-1:]):
                    job.launch.wait(OUR_PATIENCE)

    def _start(self, contender: Contender, stack: contextlib.ExitStack) -> Job:
        heat = self._heat
        launch = stack.enter_context(Launch(contender, heat.ranks, host.cores()[: heat.cores]))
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

    def _take_turns(self, step: Step) -> None:
        self._jobs = self._jobs[1:] + self._jobs[:1]  # Nobody always goes first.
        for job in list(self._jobs):
            contender = job.launch.contender
            if (contender.name, step) in self._ledger.losses:
                continue
            samples = []
            with self._losing(job, [step]):
                samples = job.ask(step.case, step.size, self._patience(job))
            if job in self._jobs:
                with self._losing(job, self._heat.steps):
                    counters = self._prove(job)
                    if step.case == "memory/footprint":
                        samples = memory_totals(samples, counters, step.ranks)
                    self._ledger.add(contender, step, samples)

    def _prove(self, job: Job) -> Mapping[str, float]:
        contender = job.launch.contender
        if contender.lane is not None and contender.name not in self._counters:
            counters = {sample.metric: sample.value for sample in job.ask("witness", 0, self._patience(job))}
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
    subject = (
        heat.steps[0].case if len(heat.steps) == 1 else ", ".join(dict.fromkeys(s.group for s in heat.steps))
    )
    for number in range(heat.rounds):
        for party in [contenders] if heat.together else [[contender] for contender in contenders]:
            names = party[0].name if len(party) == 1 else f"{len(party)} contenders"
            progress(f"{subject}: {heat.ranks} ranks, {names}, round {number + 1} of {heat.rounds}")
            Round(heat, ledger).run(party)
    measured = {(record.contender, record.step) for record in ledger.records}
    for contender in contenders:
        keys = [(contender.name, step) for step in heat.steps]
        if any(key in ledger.losses for key in keys):
            for key in set(keys) - measured:
                ledger.losses.setdefault(key, "not reached")
