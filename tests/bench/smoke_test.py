"""sm_ll-bench as a user runs it, on sm_ll itself, at the least effort."""

import csv
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from sm_ll_bench import host


class Smoke(unittest.TestCase):
    def bench(self, name: str, plot: str, *arguments: str) -> list[dict[str, str]]:
        # On one core there is no hop, so no sample is dropped for an unsteady one.
        command = ["taskset", "--cpu-list", str(host.cores()[0]), str(host.PREFIX / "bin/sm_ll-bench")]
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*command, *arguments, "--out", folder], check=True)
            self.assertTrue(ElementTree.parse(Path(folder, plot)).getroot().tag.endswith("svg"))
            return list(csv.DictReader(Path(folder, name).read_text().splitlines()))

    def test_memory_follows_the_budget(self) -> None:
        rows = self.bench(
            "memory-latency.csv", "memory-latency.svg", "--ranks", "2", "--budgets", "256K", "--rounds", "2"
        )
        shared = {row["transport"]: float(row["shared_kib"]) for row in rows}
        self.assertLess(shared["sm_ll, 256 KiB"], shared["sm_ll, default"])
        self.assertIn("vader, default", shared)

    def test_both_forms_of_sm_ll_prove_themselves(self) -> None:
        rows = self.bench(
            "ratios.csv",
            "coll.svg",
            "compare",
            "--contenders",
            "sm_ll,plain,vader",
            "--groups",
            "coll",
            "--cases",
            "allreduce",
            "--rounds",
            "1",
        )
        self.assertEqual({row["contender"] for row in rows}, {"sm_ll", "plain", "vader"})


if __name__ == "__main__":
    unittest.main()
