"""Usage: diagnosing.py SITUATIONS SM_LL-INFO GROUP

Tests what a job says of itself, and what sm_ll-info --pid says of it. The jobs mostly sleep, so those of a
group run side by side. Prints nothing if all pass.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

SITUATIONS, INFO, GROUP = sys.argv[1:]
HERE = Path(__file__).resolve().parent
PATIENCE = 120
# Twice as long as a deadlock takes to be announced.
LONG = r"waits ([3-9]|\d\d+)\.\d+ s"
SUMMARY = "--mca btl_sm_ll_report 2"


def has(text: str, *patterns: str) -> bool:
    return all(re.search(pattern, text, re.M) for pattern in patterns)


def expect(text: str, *patterns: str, but_not: str = "(?!)") -> None:
    for pattern in patterns:
        assert has(text, pattern), f"no {pattern!r} in:\n{text}"
    assert not has(text, but_not), f"{but_not!r} in:\n{text}"


def info(*arguments: object, prefix: tuple[str, ...] = ()) -> tuple[int, str]:
    result = subprocess.run([*prefix, INFO, *map(str, arguments)], stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, timeout=PATIENCE)
    return result.returncode, result.stdout


class Job:
    def __init__(self, folder: Path, situation: str, ranks: str, options: str, wrapper: list[str]) -> None:
        self.log = folder / "log"
        self.release_file = folder / "release"
        counts = ranks.split("+")
        start = [HERE / "two_hosts", *counts] if len(counts) == 2 else [HERE.parent / "launch", "-n", ranks]
        command = [*start, *options.split(), *wrapper, SITUATIONS, situation, self.release_file]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log,
                                            stderr=log, env=os.environ | {"TMPDIR": str(folder)})

    def until(self, read: Callable[[], str], *patterns: str) -> str:
        deadline = time.monotonic() + PATIENCE
        while not has(text := read(), *patterns):
            if self.process.poll() is not None or time.monotonic() > deadline:
                expect(f"{text}\nThe job said:\n{self.log.read_text()}", *patterns, but_not="")
            time.sleep(0.3)
        return text

    def shows(self, *patterns: str) -> str:
        return self.until(lambda: info("--pid", self.process.pid)[1], *patterns)

    def says(self, *patterns: str) -> str:
        return self.until(self.log.read_text, *patterns)

    def finish(self, status: int = 0) -> str:
        self.release_file.touch()
        assert self.process.wait(PATIENCE) == status, self.log.read_text()
        return self.log.read_text()


@contextmanager
def job(situation: str, ranks: str, options: str = "", wrapper: list[str] | None = None) -> Iterator[Job]:
    """`ranks` is "3", or "2+1" for two hosts."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        started = Job(Path(folder), situation, ranks, options, wrapper or [])
        try:
            yield started
        finally:
            started.release_file.touch()
            started.process.send_signal(signal.SIGTERM)
            started.process.wait(PATIENCE)


def output_of(situation: str, ranks: str, options: str, wrapper: list[str] | None = None) -> str:
    with job(situation, ranks, options, wrapper) as its:
        return its.finish()


def hung_ring() -> None:
    cycle = [
        r"^rank 0 \(pid \d+\) waits [\d.]+ s in MPI_Recv for a message "
        r"from rank 1, tag 7, on MPI_COMM_WORLD$",
        r"^    unmatched: 2 messages \(8 B\) from rank 1, tag 5, on MPI_COMM_WORLD$",
        r"^rank 1 .* in MPI_Waitall for a message from rank 2, tag 7,",
        r"^rank 2 .* in MPI_Ssend to send to rank 0 \(5 in the communicator\), tag 9, on back\?wards$",
        r"^cycle: rank 0 -> 1 -> 2 -> 0$",
    ]
    with job("ring", "6") as its:
        expect(its.says("keeps running"), *cycle, r"deadlock: ranks 0-2(, 5)? can")
        text = its.shows(*cycle, r"^rank 3 .* does not answer", rf"^rank 5 .* {LONG} in MPI_Probe .* any tag",
                         r"^rank 4 .* polls in MPI_Test\n    unmatched: 1 message .* tag 5, .*\n"
                         r"    posted: 1 receive \(4 B\) from rank 3, tag 7", r"^deadlock: ranks 0-2, 5 can")
        computing = re.findall(r"pid (\d+)", text)[3]
        status, text = info("--pid", computing)
        assert status == 1, text
        expect(text, "^cycle")
        status, text = info("--pid", computing, prefix=("unshare", "--user"))
        assert status == 2, text
        expect(text, "only its user or root", but_not="rank")
        assert its.process.poll() is None
        assert its.log.read_text().count("deadlock") == 1, its.log.read_text()


def hung_while_others_finalize() -> None:
    with job("others_finalize", "3") as its:
        its.says("deadlock: rank 0 can", "MPI_Recv for a message from any rank", "^rank 1 .* MPI_Finalize")
        its.shows(r"^rank 2 .* waits [\d.]+ s in MPI_Finalize", "^deadlock: rank 0 can")


def hung_in_a_collective() -> None:
    with job("missed_barrier", "2") as its:
        its.says("deadlock: ranks 0-1 can", r"^rank 0 .* in MPI_Barrier for .*rank 1, .*on MPI_COMM_WORLD")


def hung_without_the_lane() -> None:
    with job("others_finalize", "2", "--mca pml_sm_ll_enable 0") as its:
        its.shows(r"^rank 0 .* polls in MPI_Recv", r"^rank 1 .* in MPI_Finalize")


def hung_but_no_job() -> None:
    for arguments, message in ((["--pid", 2**30], "there is no process"), (["--pid", 0], "--pid"),
                               (["--pid", 2**30, "--json"], "excludes")):
        status, text = info(*arguments)
        assert status == 2, text
        expect(text, message)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        expect(info("--pid", other.pid)[1], "nor any that it started is a rank")


def goes_on(situation: str, ranks: str, *patterns: str) -> None:
    with job(situation, ranks) as its:
        expect(its.shows(*patterns), but_not="^deadlock")
        expect(its.finish(), but_not=".")


def going_on_through_any_source() -> None:
    goes_on("late_sender", "3", rf"^rank 0 .* {LONG} .* from any rank", rf"^rank 1 .* {LONG}", "^No cycle")


def going_on_through_another_host() -> None:
    goes_on("late_sender", "2+1", rf"^rank 0 .* {LONG} .* from any rank", rf"^rank 1 .* {LONG}")


def going_on_through_another_request() -> None:
    goes_on("either_request", "3", rf"^rank 0 .* {LONG} in MPI_Waitany .* rank 1, .* or for 1 other request$")


def going_on_through_threads() -> None:
    goes_on("threads", "2", rf"^rank 0 .* {LONG} in MPI_Recv", "^cycle: rank 0 -> 1 -> 0",
            "^No deadlock is proved")


def going_on_through_a_nonblocking_collective() -> None:
    goes_on("nonblocking_collective", "3",
            rf"^rank 0 .* {LONG} in MPI_Wait for a collective on MPI_COMM_WORLD")


def going_on_through_a_later_rank_of_a_collective() -> None:
    goes_on("slow_gather", "3",
            rf"^rank 0 .* {LONG} in MPI_Gather for rank 2", rf"^rank 1 .* {LONG} in MPI_Recv")


def going_on_through_a_callback_of_finalize() -> None:
    goes_on("finalize_callback", "2", rf"^rank 0 .* {LONG}", r"^rank 1 .* polls in MPI_Iprobe")


def going_on_through_the_limit() -> None:
    limit = "--mca pml_sm_ll_unexpected_limit 4K --mca pml_sm_ll_stall_seconds 600"
    expect(output_of("held_back", "2", f"{limit} {SUMMARY}"), r"rank 1 held \d+ KiB of unexpected",
           r"advice +Ranks stalled .* pml_sm_ll_unexpected_limit \d+K", but_not="deadlock")


def summary_of_traffic() -> None:
    text = output_of("known_traffic", "3", SUMMARY)
    expect(text, "summary of 3 ranks on 1 node", r"to 4.0 KiB +20 \(20 KiB\) +- +-$",
           r"to 1.0 MiB +10 \(977 KiB\) +- +-$", r"larger +2 \(4.0 MiB\) +- +-$", "past sm_ll +nothing$",
           r"memory +a rank used up to [1-9][\d.]* KiB of its \d+ KiB", but_not="advice +(?!Rank|The ranks)")
    assert text.count("sm_ll on") == 1, text


def summary_of_two_hosts() -> None:
    text = output_of("known_traffic", "2+2", SUMMARY)
    expect(text, "summary of 4 ranks on 2 nodes", r"to 1.0 MiB +5 \(488 KiB\) +- +10 \(977 KiB\)$",
           r"past sm_ll +32 messages by pml ob1$")
    assert text.count("sm_ll on") == 1, text


def summary_without_some_ranks() -> None:
    off_on_rank_0 = '[ "$OMPI_COMM_WORLD_RANK" != 0 ] || export OMPI_MCA_btl_sm_ll_report=0; exec "$@"'
    expect(output_of("known_traffic", "3", SUMMARY, ["sh", "-c", off_on_rank_0, "-"]),
           "summary of 2 of 3 ranks")


def summary_after_the_callbacks_of_finalize() -> None:
    expect(output_of("finalize_callback", "2", SUMMARY), r"to 64 B +1 \(4 B\)")


def summary_of_waiting() -> None:
    with job("straggler", "3", SUMMARY) as its:
        its.shows(rf"^rank 0 .* {LONG}", rf"^rank 1 .* {LONG}")
        expect(its.finish(), r"waiting +\d+% of the time; least rank 2",
               r"waited for +rank 2 \(([6-9]|\d\d+)\.\d+ s\)$", "advice +Rank 2 hardly waits")


def summary_of_collectives() -> None:
    expect(output_of("allreduces", "2", SUMMARY), "collectives +1200 in shared memory", "past sm_ll +nothing")
    expect(output_of("allreduces", "2", f"{SUMMARY} --mca coll_sm_ll_enable 0"),
           "collectives +0 in shared memory", r"past sm_ll +1200 collectives by Open MPI \(1200 allreduce\)",
           "advice +Open MPI did most collectives")


def summary_of_windows() -> None:
    expect(output_of("windows", "2", SUMMARY), "4000 one-sided calls by osc sm",
           "60 calls of osc rdma through sm_ll", r"advice +9\d% of the calls were one-sided")


def summary_is_not_the_counters() -> None:
    for value in ("1", "on"):
        expect(output_of("known_traffic", "2", f"--mca btl_sm_ll_report {value}"),
               r"rank 0: btl_messages=0 lane_messages=16 ", "rank 1: ", but_not="summary")
    with job("known_traffic", "1", "--mca btl_sm_ll_report 3") as its:
        expect(its.finish(status=1), 'btl_sm_ll_report is "3". Allowed: 0 to 2')


def main() -> None:
    tests = [test for name, test in globals().items() if name.startswith(f"{GROUP}_")]
    with ThreadPoolExecutor(len(tests)) as pool:
        failures = [f"{test.__name__}: {run.exception()!r}".replace("\\n", "\n")
                    for test, run in [(test, pool.submit(test)) for test in tests] if run.exception()]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
