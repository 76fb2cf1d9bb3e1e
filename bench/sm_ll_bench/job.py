"""One MPI job. Its ranks sleep between orders, so that many jobs can take turns on the same cores."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

from .contenders import Contender

FAILED = "failed"
TIMED_OUT = "timed out"
GRACE_SECONDS = 30


class Sample(NamedTuple):
    metric: str
    value: float
    hop: float = 0


class JobError(Exception):
    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(detail)
        self.kind = kind


def end_launcher(process: subprocess.Popen[bytes]) -> None:
    """Asks first, so that the launcher removes its ranks and their shared memory."""
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Launch:
    """A contender's launcher at work in a folder of its own. Nothing of it outlives the `with` block."""

    def __init__(
        self, contender: Contender, ranks: int, cores: Sequence[int], full_node: bool = False
    ) -> None:
        self.contender = contender
        self.ranks = ranks
        self._cores = cores
        self._full_node = full_node
        self._cleanup = contextlib.ExitStack()
        self.folder = self._make_folder(None)

    def _make_folder(self, parent: str | None) -> Path:
        folder = tempfile.TemporaryDirectory(prefix="sm_ll-bench.", dir=parent, ignore_cleanup_errors=True)
        return Path(self._cleanup.enter_context(folder))

    def start(self, program: Sequence[str]) -> None:
        # Launchers that start at once race to make and remove one session folder, unless each has its own.
        environment = {**self.contender.environment(), "TMPDIR": str(self.folder)}
        # Open MPI leaves its segments behind when a job is ended early.
        segments = str(self._make_folder("/dev/shm"))
        environment |= {f"OMPI_MCA_btl_{btl}_backing_directory": segments for btl in ("vader", "sm")}
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                self.contender.command(self.ranks, self._cores, self._full_node, program),
                env=environment,
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._cleanup.callback(self.stop)

    def output(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def failure(self) -> JobError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        return JobError(FAILED, f"exit status {self.process.returncode}:\n{self.output()[:1500].rstrip()}")

    def wait(self, seconds: float) -> None:
        try:
            if self.process.wait(seconds) != 0:
                raise self.failure()
        except subprocess.TimeoutExpired:
            raise JobError(TIMED_OUT, f"not ended after {seconds:g} s") from None

    def stop(self) -> None:
        end_launcher(self.process)

    def __enter__(self) -> "Launch":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()


class Job:
    """Gives orders to the ranks of sm_ll-mpibench; session.hpp has the protocol."""

    def __init__(self, launch: Launch, program: Sequence[str]) -> None:
        self.launch = launch
        self._links: dict[int, tuple[socket.socket, TextIO]] = {}
        self._listener = socket.socket(socket.AF_UNIX)
        address = str(launch.folder / "orders")
        self._listener.bind(address)
        self._listener.listen(launch.ranks)
        launch.start([*program, "--driver", address])

    def await_ranks(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._listener.settimeout(0.2)
        while len(self._links) < self.launch.ranks:
            try:
                link, _ = self._listener.accept()
            except TimeoutError:
                if self.launch.process.poll() is not None:
                    raise self.launch.failure() from None
                if time.monotonic() > deadline:
                    raise JobError(TIMED_OUT, f"not started after {seconds:g} s") from None
                continue
            lines = link.makefile()
            self._links[int(self._answer(link, lines, GRACE_SECONDS))] = (link, lines)

    def ask(self, case: str, size: int, seconds: float, ranks: Sequence[int]) -> list[Sample]:
        """Only the ranks named wake, or all if none is. The samples are the first one's."""
        deadline = time.monotonic() + seconds
        order = " ".join(map(str, [case, size, *ranks])) + "\n"
        links = [self._links[rank] for rank in ranks or sorted(self._links)]
        for link, _ in links:
            with contextlib.suppress(ConnectionError):  # A dead rank shows in its answer.
                link.sendall(order.encode())
        try:
            answers = [self._answer(link, lines, deadline - time.monotonic()) for link, lines in links]
        except TimeoutError:
            raise JobError(TIMED_OUT, f"no result after {seconds:g} s") from None
        return [Sample(*sample) for sample in json.loads(answers[0])]

    def dismiss(self) -> None:
        self._listener.close()
        for link, lines in self._links.values():
            lines.close()
            link.close()

    def _answer(self, link: socket.socket, lines: TextIO, seconds: float) -> str:
        link.settimeout(max(seconds, 0.01))
        with contextlib.suppress(ConnectionError):
            if line := lines.readline():
                return line
        raise self.launch.failure()
