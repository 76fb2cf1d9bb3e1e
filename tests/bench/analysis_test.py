"""From samples to verdicts, on made-up samples whose right answers are known."""

import argparse
import random
import unittest
from collections.abc import Mapping

from sm_ll_bench import outside
from sm_ll_bench.cells import make_cells
from sm_ll_bench.command import list_of, number
from sm_ll_bench.contenders import PEERS, STOCK, Contender
from sm_ll_bench.job import TIMED_OUT, JobError, Sample
from sm_ll_bench.plan import Step
from sm_ll_bench.records import Record
from sm_ll_bench.runner import memory_totals
from sm_ll_bench.states import find_states, state_of
from sm_ll_bench.targets import all_targets, judge

NEAR, FAR = 60, 250
LATENCY = Step("p2p", "p2p/pingpong", 2, 8)
BULK = Step("p2p", "p2p/pingpong", 2, 1 << 20)


def timed(step: Step, hop: float, metric: str = "us", **values: float) -> list[Record]:
    return [Record(name, step, Sample(metric, value, hop)) for name, value in values.items()]


def verdicts(
    records: list[Record], losses: Mapping[tuple[str, Step], str] = {}
) -> dict[str, tuple[str, str]]:
    rows = (judge(target, make_cells(records), losses) for target in all_targets())
    return {f"{row[0]}: {row[1]}": (row[3], row[5]) for row in rows if row}


def scattered(hop: float, count: int) -> list[float]:
    source = random.Random(count)
    return [hop * source.uniform(0.9, 1.1) for _ in range(count)]


class States(unittest.TestCase):
    def test_finds_one_two_or_three(self) -> None:
        for hops in ([20], [400], [65, 250], [33, 65, 250]):
            states = find_states(sample for hop in hops for sample in scattered(hop, 100))
            self.assertEqual(len(states), len(hops))
            for state, hop in zip(states, hops):
                self.assertAlmostEqual(state.hop / hop, 1, delta=0.05)

    def test_stragglers_neither_make_nor_join_states(self) -> None:
        states = find_states([*scattered(NEAR, 300), *scattered(FAR, 50), 90, 120, 150, 170, 9000])
        self.assertEqual([str(state).split()[0] for state in states], ["near", "far"])
        self.assertIsNone(state_of(120, states))


class Ratios(unittest.TestCase):
    def test_rivals_are_chosen_within_each_state(self) -> None:
        near, far = make_cells(
            timed(BULK, NEAR, sm_ll=2, vader=8, sm=6, intel=3, control=1)
            + timed(BULK, FAR, sm_ll=10, vader=20, sm=30, intel=40, control=1)
        )
        self.assertEqual((near.ratio("sm_ll", STOCK), near.ratio("sm_ll", PEERS)), (3, 1.5))
        self.assertEqual((far.ratio("sm_ll", STOCK), far.ratio("sm_ll", PEERS)), (2, 2))

    def test_a_state_that_a_peer_missed_gives_no_ratio(self) -> None:
        _, far = make_cells(
            timed(BULK, NEAR, sm_ll=2, vader=8, intel=1) + timed(BULK, FAR, sm_ll=10, vader=20)
        )
        self.assertIsNone(far.ratio("sm_ll", PEERS))


class Verdicts(unittest.TestCase):
    def test_mean_is_geometric_and_worst_is_lowest(self) -> None:
        found = verdicts(timed(LATENCY, NEAR, sm_ll=2, vader=1) + timed(BULK, NEAR, sm_ll=1, vader=32))
        self.assertEqual(found["Point-to-point: x stock, mean"], ("4.00", "hit"))
        self.assertEqual(found["Point-to-point: x best peer, worst"], ("0.500", "MISS"))

    def test_latency_counts_only_time_above_the_hop(self) -> None:
        found = verdicts(timed(LATENCY, NEAR, sm_ll=0.08, ucx=0.12, vader=0.16))
        self.assertEqual(found["8-byte latency above the raw hop: x best peer, worst"], ("3.00", "hit"))

    def test_one_state_can_miss_for_both(self) -> None:
        found = verdicts(timed(BULK, NEAR, sm_ll=1, vader=9) + timed(BULK, FAR, sm_ll=1, vader=1))
        self.assertEqual(found["Ping-pong, 16 KiB to 16 MiB: x vader, mean"], ("3.00", "MISS"))

    def test_a_lost_case_is_a_miss(self) -> None:
        found = verdicts(timed(BULK, NEAR, sm_ll=1, vader=9), {("sm_ll", LATENCY): TIMED_OUT})
        self.assertEqual(found["Point-to-point: x stock, mean"], ("9.00", "MISS"))

    def test_a_ceiling_holds_for_every_case(self) -> None:
        found = verdicts(
            timed(Step("growth", "growth/send", 2, 1024), 0, "growth MiB", sm_ll=0, vader=50)
            + timed(Step("growth", "growth/scan", 2, 1024), 0, "growth MiB", sm_ll=3)
        )
        self.assertEqual(found, {"Floods and rooted collectives: growth MiB, highest": ("3.00", "MISS")})

    def test_reserved_memory_counts_even_if_untouched(self) -> None:
        samples = [Sample("shared KiB", 100), Sample("page tables KiB", 50)]
        totals = memory_totals(samples, {"segment_bytes": 4 << 20}, 16)
        self.assertEqual([sample.value for sample in totals], [256, 306])


class Proof(unittest.TestCase):
    def test_counters_must_show_the_parts_asked_for(self) -> None:
        plain: dict[str, float] = {"btl_messages": 9}
        full: dict[str, float] = {"lane_messages": 4, "shared_collectives": 8}
        for lane, right, wrong in ((True, full, plain), (False, plain, full)):
            contender = Contender("ours", "", [], lane=lane)
            self.assertIsNone(contender.objection(right))
            refused: list[dict[str, float]] = [wrong, {**plain, "lane_messages": 4}, {}, {"btl_messages": 0}]
            for counters in refused:
                self.assertIsNotNone(contender.objection(counters))


class Parsing(unittest.TestCase):
    def test_sizes_as_typed(self) -> None:
        self.assertEqual(list_of(number(0, 1 << 30))("8, 64k,1 MiB,8,"), [8, 65536, 1 << 20])
        for text in ("", "-1", "1.5M", "2G", "many"):
            self.assertRaises(argparse.ArgumentTypeError, number(0, 1 << 30), text)

    def test_netpipe(self) -> None:
        figures = list(outside.read_netpipe(" 131072 1000.0 0.001\n 196608 1000.0 0.0015\n"))
        self.assertEqual(figures, [("pingpong", 131072, Sample("us", 1000))])

    def test_imb(self) -> None:
        text = (
            "# Benchmarking PingPong\n #bytes #repetitions t[usec] Mbytes/sec\n 8 1000 0.25 32.0\n\n"
            "# Benchmarking Barrier\n #repetitions t_min[usec] t_max[usec] t_avg[usec]\n 1000 0.4 0.6 0.5\n"
        )
        figures = [("PingPong", 8, Sample("us", 0.25)), ("Barrier", 0, Sample("us", 0.6))]
        self.assertEqual(list(outside.read_imb(text)), figures)

    def test_hpcc_must_verify(self) -> None:
        self.assertRaises(JobError, list, outside.read_hpcc("Success=0\nHPL_Tflops=1\n"))


if __name__ == "__main__":
    unittest.main()
