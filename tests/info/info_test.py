"""sm_ll-info of the build in SM_LL_BUILD, on hosts set up well and badly."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

BUILD = Path(os.environ["SM_LL_BUILD"]).resolve()
INFO = BUILD / "bin/sm_ll-info"
COMPONENTS = BUILD / "lib/sm_ll/components"
HAS_OPENIB = (COMPONENTS / "mca_btl_openib.so").exists()
SOURCED = f'. "{BUILD}/share/sm_ll/env.sh";'


class Info(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def run_after(self, setup: str, *command: str | Path) -> subprocess.CompletedProcess[str]:
        """The setup is shell text, which ends in ";" or in the start of a command."""
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder)}
        return subprocess.run(
            ["sh", "-c", f'{setup} "$@"', "sh", *command], env=environment, capture_output=True, text=True
        )

    def findings(self, setup: str, *options: str, problems: str = "", info: Path = INFO) -> Any:
        result = self.run_after(setup, info, "--json", *options)
        report = json.loads(result.stdout)
        findings = report["findings"]
        found = [topic for topic, finding in findings.items() if finding["status"] == "problem"]
        self.assertEqual(found, problems.split(), result.stdout)
        self.assertEqual((result.returncode, report["usable"]), (1, False) if problems else (0, True))
        for finding in findings.values():
            if finding["status"] in ("warning", "problem"):
                self.assertTrue(finding["remedy"], finding)
        return findings

    def fake(self, command: str, body: str) -> str:
        (self.folder / command).write_text(f"#!/bin/sh\n{body}\n")
        (self.folder / command).chmod(0o755)
        return f'{SOURCED} PATH="{self.folder}:$PATH";'

    def test_a_good_host(self) -> None:
        findings = self.findings(SOURCED, "-n", "128")
        for topic in ("open_mpi", "components", "pml", "parameters", "memory"):
            self.assertEqual(findings[topic]["status"], "ok", topic)
        self.assertEqual(findings["components"]["folder"], str(COMPONENTS))
        self.assertEqual(findings["openib"]["provider"] == "sm_ll", HAS_OPENIB)
        self.assertEqual(findings["memory"]["bytes_per_rank"], 448 << 10)

    def test_the_plan_follows_the_ranks(self) -> None:
        self.assertIn("fast boxes: 32 of", self.findings(SOURCED, "-n", "128")["plan"]["text"])
        self.assertIn("fast boxes: 3 of", self.findings(SOURCED, "-n", "4")["plan"]["text"])

    def test_memory_is_what_a_job_gets(self) -> None:
        program = self.folder / "empty"
        (self.folder / "empty.c").write_text(
            "#include <mpi.h>\nint main(void) { MPI_Init(0, 0); return MPI_Finalize(); }\n"
        )
        subprocess.run(["mpicc", "-o", program, self.folder / "empty.c"], check=True)
        (self.folder / ".openmpi").mkdir()
        (self.folder / ".openmpi/mca-params.conf").write_text("btl_sm_ll_memory_per_rank = 300 KiB\n")
        findings = self.findings(SOURCED, "--ranks", "3")
        self.assertIn("mca-params.conf", findings["parameters"]["text"])
        self.assertEqual(findings["memory"]["bytes_per_rank"], 300 << 10)
        launch = Path(__file__).resolve().parents[1] / "mpi/launch"
        job = self.run_after(SOURCED, launch, "-n", "3", "--mca", "btl_sm_ll_report", "1", program)
        self.assertIn(f"segment_bytes={findings['memory']['segment_bytes']}\n", job.stderr)

    def test_without_env_sh(self) -> None:
        result = self.run_after("", INFO)
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, r"problem +components +sm_ll is not on .*\n +-> Run: \. .*env\.sh")
        self.assertNotRegex(result.stdout, r"ok +openib")

    def test_a_missing_folder_on_the_component_path(self) -> None:
        setup = f"{SOURCED} OMPI_MCA_mca_base_component_path="
        findings = self.findings(f'{setup}"SYSTEM_DEFAULT:/gone:{COMPONENTS}"', problems="components")
        self.assertIn("missing folder /gone", findings["components"]["text"])
        findings = self.findings(f'{setup}"SYSTEM_DEFAULT:USER_DEFAULT:{COMPONENTS}"', problems="components")
        self.assertIn(f"missing folder {self.folder}/.openmpi/components", findings["components"]["text"])
        findings = self.findings(f'{setup}"{COMPONENTS}:/gone:SYSTEM_DEFAULT"', problems="open_mpi")
        self.assertIn("Remove missing folders", findings["open_mpi"]["remedy"])

    def test_parts_that_were_not_built(self) -> None:
        (self.folder / "bin").mkdir()
        findings = self.findings("", problems="components", info=Path(shutil.copy(INFO, self.folder / "bin")))
        self.assertIn("no BTL sm_ll", findings["components"]["text"])
        self.assertIn("this build has no openib", findings["openib"]["text"])

    def test_an_open_mpi_that_does_not_fit(self) -> None:
        for command, body, said in (
            ("ompi_info", "echo 'cannot load' >&2; exit 1", "ompi_info fails: cannot load"),
            ("mpirun", "echo 'mpirun (Open MPI) 3.1.6rc2'", "is Open MPI 3.1.6, but this build is for"),
            ("mpirun", r"printf 'HYDRA \377\n'", "is not a working Open MPI; it says: HYDRA"),
        ):
            findings = self.findings(self.fake(command, body), problems="open_mpi")
            self.assertIn(said, findings["open_mpi"]["text"])
            self.assertEqual(findings["memory"]["status"], "ok")
        self.assertIn("no mpirun", self.findings("PATH=/gone", problems="open_mpi")["open_mpi"]["text"])

    def test_another_build_of_open_mpi(self) -> None:
        for difference, said in (
            ("size", "cannot load into this one: its opal_convertor_t has"),
            ("package", 'cannot load into this one: it is "?'),
            ("release", "cannot load into Open MPI 9."),
        ):
            other = f'LD_PRELOAD="{BUILD}/tests/mpi/libother_open_mpi.so" OTHER_OPEN_MPI={difference}'
            findings = self.findings(f"{SOURCED} {other} SLURM_PROCID=1", problems="open_mpi")
            self.assertIn(said, findings["open_mpi"]["text"])
            at_build_time = self.run_after(other, BUILD / "check_headers")
            self.assertEqual(at_build_time.returncode, 1)
            self.assertIn(said, at_build_time.stderr)

    def test_pml_and_network(self) -> None:
        ucx = "--mca btl self --mca pml sm_ll,ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"
        for options, status, selected, lane, transports in (
            ("--mca btl sm_ll,tcp", "ok", "ob1", "on", "tcp"),
            ("--mca btl sm_ll --mca pml ob1", "warning", "ob1", "off", ""),
            (ucx, "ok", "ucx", "on", "ucx"),
        ):
            with self.subTest(options):
                findings = self.findings(SOURCED, *options.split())
                pml = findings["pml"]
                self.assertEqual((pml["status"], pml["selected"], pml["lane"]), (status, selected, lane))
                self.assertEqual(findings["network"]["transports"], transports)
                self.assertEqual(findings["btl"]["status"], "ok")
        self.findings(f"{SOURCED} OMPI_MCA_pml=^ob1,cm,ucx", problems="pml")

    def test_a_btl_list_without_us(self) -> None:
        findings = self.findings(f"{SOURCED} OMPI_MCA_btl=self,vader,tcp")
        self.assertEqual((findings["btl"]["status"], findings["pml"]["lane"]), ("warning", "off"))
        self.assertIn("from environment, which leaves sm_ll out", findings["btl"]["text"])

    def test_misspelt_parameters(self) -> None:
        (self.folder / ".openmpi").mkdir()
        (self.folder / ".openmpi/mca-params.conf").write_text("# pml_sm_ll_x = 1\n coll_smll_enable=0\n")
        names = ("btl_sm_ll_reprot", "btl_sm_ll_be_much_faster", "opal_btl_sm_ll_report", "btl_vader_typo")
        found = self.findings(SOURCED + "".join(f" OMPI_MCA_{name}=0" for name in names))["parameters"]
        self.assertEqual(found["status"], "warning")
        self.assertEqual(
            found["remedy"],
            "Remove btl_sm_ll_be_much_faster. Did you mean btl_sm_ll_report? Did you mean coll_sm_ll_enable?",
        )

    def test_the_launcher_that_yama_is_told(self) -> None:
        """Shells stand in for slurmstepd, a daemon of mpirun's below it, and a rank's wrapper script."""
        stepd, daemon = (shutil.copy("/bin/dash", self.folder / name) for name in ("slurmstepd", "orted"))
        wrapper = """sh -c '"$@"; exit' sh"""

        def starts(launcher: str, variables: str) -> str:
            return f"""{launcher} -c '{variables} "$@"; exit' sh"""

        srun = starts(stepd, "SLURM_STEP_ID=0")
        for launchers, name in (
            (srun, "slurmstepd"),
            (starts(stepd, "SLURM_STEP_ID=0 PMIX_NAMESPACE=slurm.pmix.7.0") + " env -u PMIX_NAMESPACE "
             + starts("sh", "PMIX_NAMESPACE=slurm.pmix.7.0"), "slurmstepd"),
            (f"{srun} " + starts(daemon, "PMIX_NAMESPACE=7"), "orted"),
        ):
            findings = self.findings(f"{launchers} {wrapper}", problems="components")
            self.assertIn(f"({name})", findings["launcher"]["text"])

        yama = "mount -t tmpfs tmpfs /proc/sys/kernel; mkdir /proc/sys/kernel/yama; "
        yama += "echo 1 >/proc/sys/kernel/yama/ptrace_scope;"
        container = f"unshare --map-root-user --pid --fork --mount-proc {starts('sh', yama)}"
        findings = self.findings(f"{srun} {container}", problems="components")
        self.assertIn("Yama denies CMA", findings["launcher"]["text"])

    def test_bad_parameters(self) -> None:
        bad = {"btl_sm_ll_memory_per_rank": "lots", "btl_sm_ll_fast_boxes": "65", "coll_sm_ll_enable": "2"}
        bad |= {"pml_sm_ll_unexpected_limit": "1T", "pml_sm_ll_stall_seconds": "5B"}
        good = {"btl_sm_ll_single_copy": "Off"}
        setup = " ".join(f"OMPI_MCA_{name}={value}" for name, value in (bad | good).items())
        findings = self.findings(f"{SOURCED} {setup}", problems="parameters")
        for name in bad | good:
            self.assertEqual(name in findings["parameters"]["remedy"], name in bad, name)
        self.assertIn("limit to 4096 to 1099511627776.", findings["parameters"]["remedy"])
        self.assertEqual(findings["single_copy"]["state"], "off")
        for setting in ("btl_sm_ll_memory_per_rank=0", "pml_sm_ll_unexpected_limit=1m"):
            self.findings(f"{SOURCED} OMPI_MCA_{setting}")

    def test_a_limit_that_the_segment_exceeds(self) -> None:
        findings = self.findings(f"{SOURCED} ulimit -f 1000;", problems="memory")
        self.assertIn("ulimit -f", findings["memory"]["remedy"])

    @unittest.skipUnless("SM_LL_DENY_SINGLE_COPY" in os.environ, "this build has no libseccomp")
    def test_single_copy_denied(self) -> None:
        findings = self.findings(f'{SOURCED} "{os.environ["SM_LL_DENY_SINGLE_COPY"]}"')
        self.assertEqual(findings["single_copy"]["state"], "denied")

    @unittest.skipUnless(HAS_OPENIB, "this build has no openib")
    def test_fabric(self) -> None:
        setup = f"{SOURCED} ulimit -l 64; OMPI_MCA_btl_openib_if_include=absent"
        findings = self.findings(f'{setup} OMPI_MCA_btl_openib_paths_dir="{self.folder}"')
        self.assertEqual(findings["rdma_ports"]["usable"], 0)
        self.assertEqual(findings["locked_memory"]["limit_bytes"], 64 << 10)
        self.assertIn(f"no daemon serves {self.folder}", findings["path_cache"]["text"])
        self.findings(f"{setup} OMPI_MCA_btl_openib_if_exclude=other", problems="rdma_ports")
        self.findings(f"{setup} OMPI_MCA_btl_openib_pkey=blue", problems="rdma_ports")

    def test_bad_options(self) -> None:
        for ranks in ("0", "4097", "-1", "many"):
            result = self.run_after("", INFO, f"--ranks={ranks}")
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn("--ranks", result.stderr)


if __name__ == "__main__":
    unittest.main()
