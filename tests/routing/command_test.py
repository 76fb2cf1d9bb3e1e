"""sm_ll-route as an operator runs it."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

COMMAND = Path(os.environ["SM_LL_BUILD"]) / "bin/sm_ll-route"
SAMPLES = Path(__file__).parent / "samples"
TOPOLOGY = SAMPLES / "topology.txt"


def run(*args: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run([COMMAND, *map(str, args)], input=stdin, capture_output=True, text=True,
                          errors="replace", timeout=60)


class Command(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.tables = self.folder / "tables"
        self.assertEqual(run(TOPOLOGY, "-o", self.tables).returncode, 0)
        self.text = self.tables.read_text()

    def test_pipes_give_the_same_tables(self) -> None:
        self.assertEqual(run("-", stdin=TOPOLOGY.read_text()).stdout, self.text)

    def test_rerouting_an_unchanged_fabric_in_place_changes_nothing(self) -> None:
        result = run(TOPOLOGY, "--from", self.tables, "-o", self.tables)
        self.assertEqual((result.returncode, result.stderr), (0, "sm_ll-route: 0 entries changed\n"))
        self.assertEqual(self.tables.read_text(), self.text)

    def test_bad_input_names_its_cause_and_leaves_the_old_tables(self) -> None:
        cases: list[tuple[list[object], str, str]] = [
            (["-"], TOPOLOGY.read_text()[:2000], "-: line "),
            ([self.folder / "absent"], "", "absent: No such file"),
            ([self.folder], "", "Is a directory"),
            ([TOPOLOGY, "-a", "-"], "0x5\n", "none of the 1 root GUIDs"),
            ([TOPOLOGY, "-u", SAMPLES / "roots.txt"], "", "none of the 2 compute-node GUIDs"),
            ([TOPOLOGY, "--audit", ""], "", "the file name is empty"),
            ([TOPOLOGY, "--audit", self.tables], "", "would replace"),
            ([TOPOLOGY, "--json"], "", "requires --audit")]
        for args, stdin, cause in cases:
            with self.subTest(cause):
                result = run(*args, "-o", self.tables, stdin=stdin)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(cause, result.stderr)
                self.assertEqual(self.tables.read_text(), self.text)
                self.assertEqual(list(self.folder.iterdir()), [self.tables])

    def test_a_booting_host_is_named_and_the_rest_are_routed(self) -> None:
        result = run("-", stdin=TOPOLOGY.read_text().replace("lid 22 ", "lid 0 "))
        self.assertEqual(result.returncode, 0)
        self.assertIn('left out for want of a LID: "H0-3-0"', result.stderr)
        self.assertEqual(result.stdout.count("portguid"), self.text.count("portguid") - 2 * 6)

    def test_help_and_version(self) -> None:
        self.assertRegex(run("--version").stdout, r"\d+\.\d+\.\d+\n")
        self.assertIn("--audit FILE", run("--help").stdout)

    def test_a_failed_write_is_an_error(self) -> None:
        result = run(TOPOLOGY, "-o", self.folder / "absent/tables")
        self.assertEqual(result.returncode, 2)
        self.assertIn("cannot write", result.stderr)

    def test_the_audit_fails_tables_with_a_wrong_port(self) -> None:
        self.assertIn("Audit passed", run(TOPOLOGY, "--audit", self.tables).stdout)
        broken = self.text.replace(" 001 #", " 002 #", 1)
        result = run(TOPOLOGY, "--audit", "-", stdin=broken)
        self.assertEqual(result.returncode, 1)
        self.assertIn("Audit FAILED", result.stdout)
        report = json.loads(run(TOPOLOGY, "--audit", "-", "--json", stdin=broken).stdout)
        self.assertEqual(report["unreachable"]["pairs"], 8)
        self.assertEqual(report["unreachable"]["examples"][0]["to"]["name"], "H0-0-0")

    def test_odd_names_stay_text(self) -> None:
        odd = self.folder / "odd"
        odd.write_bytes(TOPOLOGY.read_bytes().replace(b"L0-0", b'a"\\{}\x1b[2J\xff'))
        report = json.loads(run(odd, "--audit", self.tables, "--json", "--busiest", 99).stdout)
        self.assertIn('a"\\{}\x1b[2J\ufffd', [link["from"]["name"] for link in report["busiest_links"]])
        self.assertNotIn("\x1b", run(odd, "--audit", self.tables, "--busiest", 99).stdout + run(odd).stdout)

    def test_the_host_order_is_shift_optimal_for_the_compute_hosts(self) -> None:
        compute = self.folder / "compute"
        compute.write_text("".join(run(TOPOLOGY, "--host-order").stdout.splitlines(keepends=True)[:8]))
        tables = run(TOPOLOGY, "-u", compute, "-a", SAMPLES / "roots.txt").stdout
        result = run(TOPOLOGY, "--audit", "-", "--json", "--shift-order", compute, stdin=tables)
        self.assertEqual(json.loads(result.stdout)["shift"], {"shifts": 7, "mean": 1, "worst": 1})


if __name__ == "__main__":
    unittest.main()
