"""sm_ll-bench as a user runs it, on sm_ll itself, at the least effort."""

import csv
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from sm_ll_bench import host
from sm_ll_bench.contenders import open_mpi_launcher

BENCH = str(host.PREFIX / "bin/sm_ll-bench")
JOB = open_mpi_launcher("--", "--oversubscribe", "-n", "2")
PROGRAM = (str(host.PROGRAM), "init")


class Smoke(unittest.TestCase):
    def bench(self, name: str, plots: list[str], *arguments: str) -> list[dict[str, str]]:
        # On one core there is no hop, so no sample is dropped for an unsteady one.
        command = ["taskset", "--cpu-list", str(host.cores()[0]), BENCH]
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*command, *arguments, "--out", folder], check=True)
            for plot in plots:
                self.assertTrue(ElementTree.parse(Path(folder, plot)).getroot().tag.endswith("svg"))
            return list(csv.DictReader(Path(folder, name).read_text().splitlines()))

    def test_memory_follows_the_budget(self) -> None:
        rows = self.bench(
            "memory-latency.csv", ["memory-latency.svg"], "--ranks", "2", "--budgets", "128K", "--rounds", "2"
        )
        shared = {row["transport"]: float(row["shared_kib"]) for row in rows}
        self.assertLess(shared["sm_ll, 128 KiB"], shared["sm_ll, default"])
        self.assertIn("vader, default", shared)

    def test_both_forms_of_sm_ll_prove_themselves_in_a_full_node_shape(self) -> None:
        options = "--contenders sm_ll,plain,vader --groups p2p,coll --cases pingpong,allreduce,footprint"
        options += " --sizes 8 --shapes 4:2 --rounds 1"
        rows = self.bench("ratios.csv", ["coll.svg", "memory-latency.svg"], "compare", *options.split())
        self.assertEqual(
            {(row["contender"], row["case"], row["ranks"], row["senders"]) for row in rows},
            {
                (contender, case, "4", senders)
                for contender in ("sm_ll", "plain", "vader")
                for case, senders in (
                    ("p2p/pingpong", "2"),
                    ("coll/allreduce", "2"),
                    ("memory/footprint", ""),
                )
            },
        )

    def test_version(self) -> None:
        for command in (BENCH, str(host.PROGRAM)):
            printed = subprocess.check_output([command, "--version"], text=True)
            self.assertEqual(printed, f"{Path(command).name} {host.version()}\n")


class App(unittest.TestCase):
    """As from a shell that has sourced env.sh."""

    def app(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        self.out = Path(self.enterContext(tempfile.TemporaryDirectory()))
        command = [*host.sourcing(), BENCH, "app", "--rounds", "2", "--out", str(self.out), *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=200)

    def test_a_job_runs_with_and_without_sm_ll(self) -> None:
        done = self.app(
            "--time-from", r"^init/init +0 +(\S+)", *JOB, "--mca", "btl", "sm_ll,openib", *PROGRAM
        )
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"ran [\d.]+ times as fast \(95% interval")
        self.assertRegex(
            done.stderr, r"(?s)1 of 2, without.*1 of 2, with sm_ll.*2 of 2, with sm_ll.*2 of 2, without"
        )
        _, last = csv.DictReader((self.out / "app.csv").read_text().splitlines())
        for side, witness in (("with", "sm_ll's counters"), ("without", "sm_ll is not in use")):
            output = (self.out / f"{side}-2.log").read_text()
            self.assertIn(witness, output)
            self.assertIn(f" {float(last['seconds_' + side]):.3f} ms", output)

    def test_a_job_that_shuts_sm_ll_out_gives_no_ratio(self) -> None:
        done = self.app(*JOB, "--mca", "btl", "self,vader", *PROGRAM)
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("did not carry the job", done.stderr)

    def test_a_job_that_fails_shows_its_output(self) -> None:
        done = self.app(*JOB, str(host.PROGRAM), "no_such_case")
        self.assertEqual((done.returncode, done.stdout), (1, ""))
        self.assertIn("no case matches", done.stderr)


if __name__ == "__main__":
    unittest.main()
