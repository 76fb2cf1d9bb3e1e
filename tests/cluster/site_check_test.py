"""sm_ll-check on this host alone. Needs a sourced env.sh."""

import os
import subprocess
import unittest
from pathlib import Path

LAUNCH = str(Path(__file__).resolve().parent.parent / "mpi/launch")


def run(*command: str, **variables: str) -> tuple[int, str]:
    result = subprocess.run(command, env={**os.environ, **variables}, stdout=subprocess.PIPE,
                            stderr=subprocess.STDOUT, text=True, timeout=120, check=False)
    return result.returncode, result.stdout


class OneNode(unittest.TestCase):
    def test_passes_with_sm_ll(self) -> None:
        status, output = run(LAUNCH, "-n", "3", "sm_ll-check")
        self.assertEqual(status, 0, output)
        self.assertRegex(output, r"\Asm_ll-check: passed on 3 ranks. On this one node, sm_ll carried [1-9]")

    def test_fails_without_it(self) -> None:
        status, output = run(LAUNCH, "-n", "2", "sm_ll-check", SM_LL_BTL="self,vader")
        self.assertEqual((status, output.count("FAILED: sm_ll carried nothing")), (1, 1), output)

    def test_options(self) -> None:
        for option, expected, text in (("--help", 0, "^Usage: "),
                                       ("--version", 0, r"^sm_ll-check \d+\.\d+\.\d+\n$"),
                                       ("--hlep", 2, 'unknown argument "--hlep"')):
            status, output = run("sm_ll-check", option)
            self.assertEqual(status, expected, output)
            self.assertRegex(output, text)


if __name__ == "__main__":
    unittest.main()
