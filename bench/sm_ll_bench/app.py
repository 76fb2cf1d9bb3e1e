"""Runs the user's own job with and without sm_ll, in turn, and says whether it helped."""

import math
import os
import re
import shlex
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from . import host
from .job import end_launcher
from .records import write_csv
from .report import paragraph
from .runner import progress
from .text import figure, table

WITH, WITHOUT = "with sm_ll", "without"
REPORT = "btl_sm_ll_report"
TRAFFIC = re.compile(r"\b(lane_messages|btl_messages|shared_collectives)=[1-9]")  # in a rank's report
COMPONENT_PATH = "OMPI_MCA_mca_base_component_path"
# Student's t for 95%, by degrees of freedom. Between two entries, the lower one errs on the safe side.
STUDENT = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 9: 2.26, 14: 2.14, 29: 2.05}


class Estimate(NamedTuple):
    """How many times as fast the job is with sm_ll, and the 95% confidence interval of that."""

    ratio: float
    low: float
    high: float

    def verdict(self) -> str:
        interval = f"95% interval: {self.low:.3f} to {self.high:.3f}"
        text = f"With sm_ll the job ran {self.ratio:.3f} times as fast ({interval})."
        if self.low <= 1 <= self.high:
            return f"{text} The difference is within the noise. More --rounds narrow the interval."
        return f"{text} sm_ll {'helped' if self.low > 1 else 'made it slower'}."


def estimate(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """From the ratio within each round, so that a slow drift of the machine cancels."""
    logs = [math.log(without / with_us) for with_us, without in zip(ours, theirs)]
    t = STUDENT[max(freedom for freedom in STUDENT if freedom < len(logs))]
    mean, margin = statistics.mean(logs), t * statistics.stdev(logs) / math.sqrt(len(logs))
    return Estimate(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def selects_us(name: str, value: str) -> bool:
    return name in ("btl", "pml", "coll") and "sm_ll" in value.split(",")


def arguments_for(side: str, arguments: Sequence[str]) -> list[str]:
    """The report is ours to set. Without sm_ll, Open MPI chooses where the user's options named it."""
    kept = list(arguments)
    for index in reversed(range(len(kept) - 2)):
        option, name, value = arguments[index:][:3]
        if option.lstrip("-") in ("mca", "gmca") and (
            name == REPORT or side == WITHOUT and selects_us(name, value)
        ):
            del kept[slice(index, index + 3)]
    return kept


def environment_for(side: str, environment: Mapping[str, str]) -> dict[str, str]:
    """The user's own. Without sm_ll, less what a sourced env.sh or a loaded module has put there."""
    result = {**environment, f"OMPI_MCA_{REPORT}": "1"}
    if side == WITH:
        return result
    folders = result.pop(COMPONENT_PATH, "").split(":")
    others = [folder for folder in folders if not Path(folder, "mca_btl_sm_ll.so").exists()]
    if any(others):
        result[COMPONENT_PATH] = ":".join(others)
    return {
        name: value for name, value in result.items() if not selects_us(name.removeprefix("OMPI_MCA_"), value)
    }


def run_once(side: str, arguments: Sequence[str], log: Path, time_from: re.Pattern[str] | None) -> float:
    command = [*(host.sourcing() if side == WITH else []), host.mpirun(), *arguments_for(side, arguments)]
    with log.open("w") as file:
        start = time.monotonic()
        launcher = subprocess.Popen(
            command,
            env=environment_for(side, os.environ),
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
        try:
            status = launcher.wait()
            seconds = time.monotonic() - start
        finally:
            end_launcher(launcher)
    output = log.read_text(errors="replace")
    run = f"the run {WITH if side == WITH else 'without sm_ll'} ({log})"
    if status != 0:
        ending = "\n".join(output.splitlines()[-20:])
        raise host.BenchError(f"{run} ended with exit status {status}:\n{ending}")
    if side == WITH and not TRAFFIC.search(output):
        raise host.BenchError(
            f"sm_ll counted no traffic in {run}, so it did not carry the job. Does the job call "
            "MPI_Finalize, and do its options allow sm_ll? sm_ll-info says what a job would use."
        )
    if side == WITHOUT and TRAFFIC.search(output):
        raise host.BenchError(f"sm_ll took part in {run}. Does a parameter file or a wrapper script load it?")
    return printed_time(time_from, output, run) if time_from else seconds


def printed_time(pattern: re.Pattern[str], output: str, run: str) -> float:
    found = [match[1] or "" for match in pattern.finditer(output)]
    try:
        if 0 < (seconds := float(found[-1])) < math.inf:
            return seconds
    except (IndexError, ValueError):
        pass
    raise host.BenchError(
        f"--time-from matches {repr(found[-1]) if found else 'nothing'}, not a time, in {run}"
    )


def compare_runs(
    arguments: Sequence[str], rounds: int, folder: Path, time_from: re.Pattern[str] | None
) -> str:
    """Returns the text for the terminal."""
    folder.mkdir(parents=True, exist_ok=True)
    progress("a first run, not counted, to fill the caches")
    run_once(WITH, arguments, folder / "first.log", time_from)
    seconds: dict[str, list[float]] = {WITH: [], WITHOUT: []}
    for number in range(1, rounds + 1):
        for side in (WITHOUT, WITH) if number % 2 else (WITH, WITHOUT):
            last = "".join(f"; last {figure(times[-1])} s {name}" for name, times in seconds.items() if times)
            progress(f"round {number} of {rounds}, {side}{last}")
            seconds[side].append(
                run_once(side, arguments, folder / f"{side.split()[0]}-{number}.log", time_from)
            )
    progress("done")
    write_csv(folder / "app.csv", ["seconds_with", "seconds_without"], zip(seconds[WITH], seconds[WITHOUT]))
    timed = "those that the job printed" if time_from else "of the whole of mpirun, start-up included"
    text = "\n".join(
        [
            paragraph(
                f"`mpirun {shlex.join(arguments)}`, {rounds} rounds on {host.describe()}. Times are {timed}."
            ),
            table(
                ["Seconds", "Median", "Fastest", "Slowest"],
                [
                    [side, *map(figure, (statistics.median(times), min(times), max(times)))]
                    for side, times in seconds.items()
                ],
            ),
            paragraph(estimate(seconds[WITH], seconds[WITHOUT]).verdict()),
        ]
    )
    (folder / "app.md").write_text(text)
    return text
