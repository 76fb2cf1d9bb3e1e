"""Installs the build in SM_LL_BUILD in each way that docs/install.md gives, and uses the result."""

import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

BUILD = Path(os.environ["SM_LL_BUILD"])
SOURCE = Path(__file__).resolve().parents[2]
SHOW = 'printf "%s\\n" "$OMPI_MCA_mca_base_component_path" "${OMPI_MCA_pml-}" "$PATH"'
MODULE = 'eval "$(modulecmd sh "$@")"'
PATH = os.environ["PATH"]


def run(*command: str | Path, cwd: str | Path = "/", **variables: str) -> str:
    result = subprocess.run(
        command, cwd=cwd, env={"PATH": PATH, "HOME": "/tmp", **variables}, capture_output=True, text=True
    )
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def environment_for(prefix: Path, component_path: str = "SYSTEM_DEFAULT:@:USER_DEFAULT") -> list[str]:
    path = component_path.replace("@", f"{prefix}/lib/sm_ll/components")
    return [path, "", f"{prefix}/bin:{PATH}"]


def sourced_twice(shell: str, root: Path, **variables: str) -> list[str]:
    script = f'. "$0"; . "$0"; {SHOW}'
    return run(shell, "-euc", script, root / "share/sm_ll/env.sh", **variables).splitlines()


def files_below(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if not path.is_dir())


class InFolder(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o755)
        # The list of what the developer has really installed must outlive these trials.
        self.manifest = BUILD / "install_manifest.txt"
        if self.manifest.exists():
            self.addCleanup(self.manifest.write_bytes, self.manifest.read_bytes())
        else:
            self.addCleanup(self.manifest.unlink, missing_ok=True)

    def assert_stands_alone(self, root: Path) -> None:
        for file in files_below(root):
            content = file.read_bytes()
            if content.startswith(b"\x7fELF"):  # Debug information may name the source.
                content = run("readelf", "--dynamic", file).split("\n", 1)[1].encode()
            for place in (f"{BUILD}/lib", f"{BUILD}/bin", f"{BUILD}/share", "_CPack_Packages"):
                self.assertFalse(place.encode() in content, f"{file} names {place}")


class Prefix(InFolder):
    def install(self, prefix: str | Path, **variables: str) -> None:
        run("cmake", "--install", BUILD, "--prefix", prefix, cwd=self.folder, **variables)

    def test_a_job_runs_from_a_relative_prefix_with_a_space(self) -> None:
        self.install("my software")
        prefix = self.folder / "my software"
        self.assert_stands_alone(prefix)
        listed = sorted(self.folder / line for line in self.manifest.read_text().splitlines())
        self.assertEqual(listed, files_below(prefix))
        for command in ("sm_ll-info", "sm_ll-bench"):
            self.assertIn(command, run(prefix / "bin" / command, "--help"))
            self.assertTrue((prefix / f"share/man/man1/{command}.1").exists())
        self.assertEqual((prefix / "share/doc/sm-ll/copyright").read_text(), (SOURCE / "LICENSE").read_text())

        script = shutil.copy(SOURCE / "tests/install/run-job", self.folder)
        as_user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if os.geteuid() == 0 else []
        self.assertIn("ran a job", run(*as_user, script, prefix))

    def test_every_shell_and_the_module_keep_an_awkward_prefix(self) -> None:
        prefix = Path("/opt/it's \"$HOME\" `id` [x] *")
        self.install(prefix, DESTDIR=str(self.folder))
        staged = self.folder / prefix.relative_to("/")
        for shell in ("dash", "bash", "zsh"):
            with self.subTest(shell):
                self.assertEqual(sourced_twice(shell, staged), environment_for(prefix))
                for before, after in (
                    ("/site", "/site:@"),
                    ("/old/lib/sm_ll/components:/a b:SYSTEM_DEFAULT:/gone", "/a b:SYSTEM_DEFAULT:@:/gone"),
                ):
                    self.assertEqual(
                        sourced_twice(shell, staged, OMPI_MCA_mca_base_component_path=before),
                        environment_for(prefix, after),
                    )

        modules = shutil.copytree(staged / "share/sm_ll/modulefiles", self.folder / "modules")
        script = f"module() {{ {MODULE}; }}; module load sm_ll; {SHOW}; module unload sm_ll; {SHOW}"
        lines = run("sh", "-ec", script, MODULEPATH=str(modules)).splitlines()
        self.assertEqual(lines, environment_for(prefix) + ["", "", PATH])

    def test_a_colon_is_refused(self) -> None:
        with self.assertRaisesRegex(AssertionError, r"holds\s+a\s+colon"):
            self.install("a:b")


class Package(InFolder):
    def test_the_deb(self) -> None:
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", self.folder)
        (package,) = self.folder.glob("sm-ll_*.deb")
        root = self.folder / "root"
        run("dpkg-deb", "--extract", package, root)
        self.assert_stands_alone(root)
        self.assertEqual(
            sourced_twice("sh", root / "usr", PATH="/usr/bin"),
            environment_for(Path("/usr"))[:2] + ["/usr/bin"],
        )

        names = {f"/{file.relative_to(root)}" for file in files_below(root)}
        self.assertIn("/usr/lib/sm_ll/components/mca_btl_sm_ll.so", names)
        # No other package has a file with our name in its path.
        self.assertEqual([name for name in names if "sm_ll" not in name and "sm-ll" not in name], [])

        version = run("mpirun", "--version").split()[3]
        depends = run("dpkg-deb", "--field", package, "Depends")
        for needed in (f"openmpi-bin (>= {version})", f"openmpi-bin (<< {version}.0)", "libopenmpi"):
            self.assertIn(needed, depends)


if __name__ == "__main__":
    unittest.main()
