"""From options to jobs and from samples to tables, on made-up samples whose right answers are known."""

import argparse
import random
import unittest
from collections.abc import Mapping
from unittest import mock

from sm_ll_bench import app, outside
from sm_ll_bench.cells import make_cells
from sm_ll_bench.command import list_of, number, shape
from sm_ll_bench.contenders import PEERS, STOCK, Contender
from sm_ll_bench.job import TIMED_OUT, JobError, Sample
from sm_ll_bench.plan import PAIR_GROUPS, Shape, Step, heats
from sm_ll_bench.records import Record
from sm_ll_bench.runner import memory_totals, schedule, seating
from sm_ll_bench.states import Coverage, find_states, state_of
from sm_ll_bench.summary import summary
from sm_ll_bench.tradeoff import sweep_heat, usual_ranks

NEAR, FAR = 60, 250
LATENCY = Step("p2p", "p2p/pingpong", 2, 8)
BULK = Step("p2p", "p2p/pingpong", 2, 1 << 20)


def timed(step: Step, hop: float, metric: str = "us", **values: float) -> list[Record]:
    return [Record(name, step, Sample(metric, value, hop)) for name, value in values.items()]


def summary_rows(records: list[Record], losses: Mapping[tuple[str, Step], str] = {}) -> list[str]:
    names = list(dict.fromkeys(record.contender for record in records))
    return [
        " ".join(line.strip("|").split()) for line in summary(make_cells(records), names, losses).splitlines()
    ]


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

    def test_a_step_lacks_a_state_until_one_turn_has_every_contender_in_it(self) -> None:
        near, far = Sample("us", 1, NEAR), Sample("us", 1, FAR)
        coverage = Coverage()
        coverage.add_turn(LATENCY, [[near], [near, far]])
        self.assertEqual((coverage.lacking(), coverage.latest), ([(LATENCY, "far")], "far"))
        coverage.add_turn(LATENCY, [[far], [far]])
        self.assertEqual(coverage.lacking(), [])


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


class Summary(unittest.TestCase):
    def test_mean_is_geometric_and_a_loss_names_its_winner(self) -> None:
        rows = summary_rows(
            timed(LATENCY, NEAR, sm_ll=2, vader=4, ucx=1) + timed(BULK, NEAR, sm_ll=1, vader=32, ucx=64)
        )
        self.assertIn("p2p | 2 ranks | 8.00 | 4.00 | 1 of 2 | 0.500", rows)
        self.assertIn("p2p/pingpong 8 B | 2 ranks | near 60 ns | 0.500 | ucx", rows)

    def test_states_and_shapes_have_means_of_their_own(self) -> None:
        rows = summary_rows(
            timed(BULK, NEAR, sm_ll=1, vader=9)
            + timed(BULK, FAR, sm_ll=1, vader=1)
            + timed(BULK._replace(ranks=32, senders=12), FAR, sm_ll=1, vader=2)
        )
        both = "3.00 (near 9.00, far 1.00)"
        self.assertIn(f"p2p | 2 ranks | {both} | {both} | 0 of 1 | 1.00", rows)
        self.assertIn("p2p | 2 of 32 ranks, 12 senders | 2.00 | 2.00 | 0 of 1 | 2.00", rows)

    def test_a_mean_says_who_did_not_finish(self) -> None:
        rows = summary_rows(timed(BULK, NEAR, sm_ll=1, vader=9), {("sm_ll", LATENCY): TIMED_OUT})
        self.assertIn("p2p | 2 ranks | 9.00 | 9.00 | 0 of 1; sm_ll did not finish | 9.00", rows)

    def test_memory_is_shown_as_it_is_and_joins_no_mean(self) -> None:
        rows = summary_rows(
            timed(Step("stencil", "memory/after_stencil", 27, 0), 0, "shared KiB", sm_ll=300, vader=900)
            + timed(Step("stencil", "stencil/stencil", 27, 512), 0, sm_ll=1, vader=2)
        )
        self.assertIn("stencil | 27 ranks | 2.00 | 2.00 | 0 of 1 | 2.00", rows)
        self.assertIn("memory/after_stencil | 27 | shared KiB | 300 | 900", rows)

    def test_reserved_memory_counts_even_if_untouched(self) -> None:
        samples = [Sample("shared KiB", 100), Sample("page tables KiB", 50)]
        totals = memory_totals(samples, {"segment_bytes": 4 << 20}, 16)
        self.assertEqual([sample.value for sample in totals], [256, 306])


class Plan(unittest.TestCase):
    def test_one_full_node_job_times_both_pairs_and_then_weighs_memory(self) -> None:
        (heat,) = (heat for heat in heats(PAIR_GROUPS, None, 3) if heat.ranks == 128)
        self.assertTrue(heat.full_node)
        self.assertEqual(seating(heat), {12: [0, 127, *range(2, 14)], 26: [1, 126, *range(2, 28)]})
        *timings, last = (step for _, step in schedule(heat))
        self.assertEqual(timings, 3 * list(heat.steps[:-1]))
        self.assertEqual(last.case, "memory/footprint")

    def test_pairs_that_do_not_fit_one_job_get_one_each(self) -> None:
        found = heats(["comm"], [Shape(4, 1), Shape(4, 2)], 1)
        self.assertEqual([seating(heat) for heat in found], [{1: [0, 3, 1]}, {2: [0, 3, 1, 2]}])

    def test_a_large_machine_gets_a_busy_rank_on_each_core(self) -> None:
        with mock.patch("sm_ll_bench.host.cores", return_value=list(range(192))):
            (heat,) = heats(["node"], None, 1)
            self.assertEqual((heat.ranks, heat.cores, seating(heat)), (192, None, {}))
            self.assertEqual(usual_ranks(), [32, 128, 192])
            self.assertIn("stencil/stencil", [step.case for step in sweep_heat(192, 1).steps])

    def test_only_a_full_node_hides_that_cores_are_short(self) -> None:
        def command(cores: int, full_node: bool) -> str:
            return " ".join(Contender("vader", "", []).command(32, range(cores), full_node, []))

        self.assertIn("localhost:32 --bind-to none --mca mpi_yield_when_idle 0", command(2, True))
        self.assertIn("localhost:2 --oversubscribe", command(2, False))
        self.assertIn("--bind-to core", command(32, True))


class App(unittest.TestCase):
    def test_the_interval_is_students_on_each_rounds_ratio(self) -> None:
        found = app.estimate([1, 10, 100], [1, 20, 400])  # In log2: mean 1, deviation 1.
        margin = 2 ** (4.3 / 3**0.5)
        for value, right in zip(found, (2, 2 / margin, 2 * margin)):
            self.assertAlmostEqual(value, right)

    def test_a_difference_within_the_spread_is_noise(self) -> None:
        steady = [10, 10.1, 9.9]
        self.assertIn("noise", app.estimate(steady, [12, 9, 11]).verdict())
        self.assertIn("helped", app.estimate(steady, [12, 12, 12]).verdict())
        self.assertIn("slower", app.estimate(steady, [8, 8, 8]).verdict())

    def test_only_options_that_name_sm_ll_are_left_out(self) -> None:
        rest = ["--mca", "btl_tcp_if_include", "lo", "-n", "2", "./a.out", "sm_ll"]
        typed = ["--mca", "btl", "sm_ll,openib", "-mca", "pml", "sm_ll,ucx", *rest]
        self.assertEqual(app.arguments_for(app.WITH, typed), typed)
        self.assertEqual(app.arguments_for(app.WITHOUT, typed), rest)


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

    def test_shapes_as_typed(self) -> None:
        self.assertEqual(list_of(shape)("2,32:12,4:0"), [Shape(2), Shape(32, 12), Shape(4, 0)])
        for text in ("1", "32:31", "32:", ":12"):
            self.assertRaises(argparse.ArgumentTypeError, shape, text)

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
