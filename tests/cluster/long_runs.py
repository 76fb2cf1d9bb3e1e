"""Jobs that take too long for CI. Give scenarios.py a name, such as long_runs.LongRuns, to run them."""

import os
from unittest import mock

import compare_with_ucx
from jobs import PROGRAMS, OnGuests, tests


class LongRuns(OnGuests):
    def packets(self) -> int:
        return int(self.run_on(1, "cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts"))

    def passes_in_front_of_ucx(self, names: str, *flags: str) -> None:
        """The lane takes each local message, our BTLs take none, and UCX has only the verbs device."""
        before = self.packets()
        self.passes(self.guests.mpirun([
            "-np", "4", "--mca", "pml", "sm_ll,ucx", *compare_with_ucx.UCX_OVER_VERBS,
            f"{PROGRAMS}/mpi/mpi_tests", f"--gtest_filter=MixedWildcards.LaneCarries*:{names}", *flags,
            "--nonzero=lane_messages,shared_collectives", "--zero=btl_messages,btl_openib_messages_sent"]))
        self.assertGreater(self.packets() - before, 1000)

    def test_models_in_front_of_ucx(self) -> None:
        self.passes_in_front_of_ucx("RandomTraffic.*:RandomCollectives.*", "--scale=0.1")

    def test_models_in_front_of_ucx_with_threads(self) -> None:
        self.passes_in_front_of_ucx("Threads.Random*", "--scale=0.2", "--thread-multiple")

    def test_140000_ordered_sends(self) -> None:
        self.passes(self.start("-np", "2", *tests("Backlog.ManySends*", scale=1), "--watchdog=500"))

    def test_collectives_run_ahead_within_their_bound(self) -> None:
        # The watchdog sees a loop of 4,800 calls as one step.
        program = tests("RunAhead.IsBounded", "shared_collectives")
        self.passes(self.start("-np", "4", *program, "--watchdog=500"))

    def test_spawned_jobs_span_both_nodes(self) -> None:
        # Open MPI 4.1.4 needs the free slots and the variable: see docs/limits.md.
        if " 4." in self.run_on(1, "mpirun --version"):
            self.enterContext(mock.patch.dict(os.environ, EVENT_NOEPOLL="1"))
        # Only one of two children fits beside the parent, and the counter shows that one did.
        self.passes(self.start("-np", "1", "--host", "guest1:2,guest2:8",
                               *tests("OtherJobs.Spawned*", "guest_links")))

    def test_windows_with_three_queue_pairs(self) -> None:
        program = tests("Windows.Fence", "btl_openib_closed_connections", "btl_openib_atomics")
        self.passes(self.start("-np", "4", *program, btl_openib_max_queue_pairs="3"))
