"""Installs the other MPIs from conda-forge into a cache, and builds the benchmark program for them."""

import hashlib
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from . import host
from .contenders import Contender, open_mpi_launcher

# Intel's package has no headers; MPICH has the same ABI.
PACKAGES = {"openmpi5": ["openmpi=5.0", "ucx"], "impi": ["impi_rt"], "mpich": ["mpich"]}


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sm_ll-bench"


def run(command: Sequence[str | Path], settings: Mapping[str, str]) -> None:
    try:
        done = subprocess.run(command, env={**os.environ, **settings}, capture_output=True, text=True)
    except FileNotFoundError:
        raise host.BenchError(f"{command[0]} is not installed") from None
    if done.returncode != 0:
        raise host.BenchError(f"{Path(command[0]).name} failed: {' '.join(done.stderr.split())[-400:]}")


def install(cache: Path, name: str) -> Path:
    prefix = cache / name
    finished = prefix / "installed"
    if not finished.exists():
        print(f"Installing {' '.join(PACKAGES[name])} into {prefix}", file=sys.stderr)
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        run(
            ["micromamba", "create", *options, "--prefix", prefix, *PACKAGES[name]],
            {"MAMBA_ROOT_PREFIX": str(cache / "mamba")},
        )
        finished.touch()
    return prefix


def build(prefix: Path, *link_options: str) -> Path:
    files = sorted((host.DATA / "mpi").iterdir())
    digest = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:16]
    program = prefix / f"sm_ll-mpibench-{digest}"
    if not program.exists():
        print(f"Building the benchmarks for {prefix.name}", file=sys.stderr)
        partial = program.with_suffix(f".{os.getpid()}")
        sources = [file for file in files if file.suffix == ".cpp"]
        run(
            [
                "g++",
                "-std=c++23",
                "-O2",
                "-falign-loops=64",  # As in CMakeLists.txt.
                "-pthread",
                f'-DSM_LL_VERSION="{host.version()}"',
                f"-I{host.DATA.parent}",
                f"-I{prefix}/include",
                *sources,
                f"-L{prefix}/lib",
                f"-Wl,-rpath-link,{prefix}/lib",
                *link_options,
                "-lmpi",
                "-o",
                partial,
            ],
            {},
        )
        partial.rename(program)
    return program


def version(prefix: Path, package: str) -> str:
    return next(prefix.glob(f"conda-meta/{package}-[0-9]*.json")).name.split("-")[-2]


def peer_contender(name: str, cache: Path) -> Contender:
    """Raises BenchError, with the cause, for a peer that cannot be had."""
    if name == "intel":
        prefix = install(cache, "impi")
        settings = {"I_MPI_ROOT": str(prefix), "I_MPI_FABRICS": "shm", "LD_LIBRARY_PATH": str(prefix / "lib")}
        launcher = [str(prefix / "bin/mpiexec"), "-launcher", "fork", "-hosts", "localhost"]
        return Contender(
            name,
            f"Intel MPI {version(prefix, 'impi_rt')}",
            launcher,
            build(install(cache, "mpich")),
            settings,
            hydra=True,
        )
    prefix = install(cache, "openmpi5")
    transport, parameters = "sm", {"pml": "ob1", "btl": "self,sm"}
    if name == "ucx":
        transport = f"UCX {version(prefix, 'ucx')}"
        parameters = {"pml": "ucx", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
    contender = Contender(
        name,
        f"Open MPI {version(prefix, 'openmpi')}, {transport}",
        open_mpi_launcher(str(prefix / "bin/mpirun")),
        build(prefix, f"-Wl,-rpath,{prefix}/lib"),
        {"UCX_TLS": "sm,self"},
    )
    return contender.tuned(name, parameters)
