"""What the tests on the guests share: how to start a job, and how to judge its end."""

import os
import re
import shlex
import sys
import tempfile
import time
import unittest
from collections.abc import Mapping
from pathlib import Path

import bed

SECONDS = 600
PROGRAMS = os.environ["BUILD"] + "/tests"


def tests(names: str, *counters: str, scale: float = 0.02) -> list[str]:
    nonzero = ",".join(("btl_openib_messages_sent", *counters))
    return [f"{PROGRAMS}/mpi/mpi_tests", f"--gtest_filter={names}", f"--scale={scale}",
            f"--nonzero={nonzero}"]


def by_guest(first: list[str], second: list[str]) -> list[str]:
    """Each guest's words before a program. Debian's mpirun 5.0.7 crashes if given two programs."""
    script = f'[ "$(uname -n)" = guest1 ] && exec {shlex.join(first)} "$@"; exec {shlex.join(second)} "$@"'
    return ["sh", "-c", script, "sh"]


def by_rank(*prefixes: list[str]) -> list[str]:
    """Each rank's words before a program."""
    cases = "".join(f'{rank}) exec {shlex.join(words)} "$@";; ' for rank, words in enumerate(prefixes))
    return ["sh", "-c", f"case $OMPI_COMM_WORLD_RANK in {cases}esac", "sh"]


def preloaded(settings: Mapping[str, object]) -> list[str]:
    """Words before a program that give it preload.cpp, with these of its variables."""
    return ["env", f"LD_PRELOAD={PROGRAMS}/cluster/libopenib_preload.so",
            *(f"PRELOAD_{name}={value}" for name, value in settings.items())]


class OnGuests(unittest.TestCase):
    guests: bed.Bed

    @classmethod
    def setUpClass(cls) -> None:
        cls.guests = cls.enterClassContext(bed.running())

    @classmethod
    def run_on(cls, guest: int, script: str) -> str:
        job = cls.guests.start(guest, ["sh", "-c", script])
        assert job.wait(SECONDS) == 0, job.output()
        return job.output()

    def setUp(self) -> None:
        self.flags = Path(tempfile.mkdtemp(dir=self.guests.folder))
        started = time.monotonic()
        self.addCleanup(lambda: print(f"({time.monotonic() - started:.0f} s) ", end="", file=sys.stderr))

    def start(self, *arguments: str, **parameters: str) -> bed.Job:
        settings = {"btl": os.environ["BTLS"], **parameters}
        words = [word for item in settings.items() for word in ("--mca", *item)]
        # mpirun hands OMPI_* variables to every rank.
        return self.guests.mpirun([*words, *arguments], {"OMPI_SM_LL_FLAGS": str(self.flags)})

    def output_of(self, job: bed.Job) -> str:
        self.assertEqual(job.wait(SECONDS), 0, job.output())
        # mpirun warns if its agent happens to run first after the fork, and has by then done the same itself.
        warning = r".*plm:rsh: Warning: setpgid.* failed in parent with errno=Permission denied.*\n"
        return re.sub(warning, "", job.output())

    def passes(self, job: bed.Job) -> None:
        self.assertEqual(self.output_of(job), "")

    def fails(self, job: bed.Job, pattern: str) -> None:
        """The job must end by itself. Each host may give one message of ours."""
        self.assertNotEqual(job.wait(SECONDS), 0, job.output())
        self.assertNotIn("the watchdog saw no progress", job.output())
        messages = re.findall(r"^sm_ll on (guest\d): (.*)", job.output(), re.MULTILINE)
        self.assertTrue(any(re.search(pattern, text) for _, text in messages), job.output())
        self.assertEqual(len(messages), len(dict(messages)), job.output())
