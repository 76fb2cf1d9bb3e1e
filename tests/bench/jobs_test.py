"""Real jobs on vader: every case runs, and a run that cannot be trusted gives no figure."""

import os
import unittest
from dataclasses import replace

from sm_ll_bench import host
from sm_ll_bench.contenders import Contender, system_contender
from sm_ll_bench.job import FAILED, TIMED_OUT
from sm_ll_bench.plan import MPI4PY, PAIR_GROUPS, Heat, Step, listed
from sm_ll_bench.records import Ledger
from sm_ll_bench.runner import run_heat

VADER = system_contender("vader")
SMALL = Step("p2p", "p2p/pingpong", 2, 8)
LARGE = SMALL._replace(size=5000)


def run(contender: Contender, heat: Heat) -> Ledger:
    ledger = Ledger()
    run_heat(heat, [contender], ledger)
    return ledger


def patient(*steps: Step) -> Heat:
    """On one core there is no hop, so no sample is dropped for an unsteady one."""
    return Heat(steps, sample_ms=1, patience=100, cores=1)


class Jobs(unittest.TestCase):
    def assert_measures(self, heat: Heat) -> None:
        ledger = run(VADER, heat)
        self.assertEqual(ledger.losses, {})
        self.assertEqual(
            {record.step for record in ledger.records if record.sample.value > 0}, set(heat.steps)
        )

    def test_every_timed_case_passes_its_data_check(self) -> None:
        for groups, ranks in (([*PAIR_GROUPS, "stencil"], 3), (["threads"], 2)):
            steps = (step._replace(ranks=ranks, size=2048) for step in listed([str(host.PROGRAM)], *groups))
            weighing = [Step("memory", "memory/after_stencil", ranks, 0)] if ranks > 2 else []
            self.assert_measures(patient(*dict.fromkeys(steps), *weighing))

    def test_samples_carry_a_hop_where_ranks_have_a_core_each(self) -> None:
        ledger = run(VADER, replace(patient(SMALL), cores=2))
        self.assertEqual(ledger.losses, {})
        for record in ledger.records:
            self.assertEqual(record.sample.hop > 0, len(host.cores()) > 1)

    def test_mpi4py(self) -> None:
        self.assert_measures(
            replace(patient(*(step for step in listed(MPI4PY) if step.size == 8)), script=MPI4PY)
        )

    def test_one_wrong_bit_costs_that_case(self) -> None:
        preload = {"LD_PRELOAD": os.environ["DAMAGE_LIBRARY"]}
        ledger = run(replace(VADER, settings=preload), patient(SMALL, LARGE))
        self.assertEqual(ledger.losses, {("vader", LARGE): FAILED})
        self.assertEqual({record.step for record in ledger.records}, {SMALL})

    def test_a_silent_fall_back_gives_no_figure(self) -> None:
        ledger = run(replace(VADER, lane=False), patient(SMALL))
        self.assertEqual(ledger.records, [])
        self.assertTrue(ledger.ours_failed)
        self.assertIn("counters", ledger.notes[0])

    def test_a_peer_that_crawls_is_reported(self) -> None:
        three_seconds = Step("idle", "idle/recv", 2, 0)
        ledger = run(VADER, Heat([three_seconds], patience=0.1))
        self.assertEqual(ledger.losses, {("vader", three_seconds): TIMED_OUT})
        self.assertFalse(ledger.ours_failed)


if __name__ == "__main__":
    unittest.main()
