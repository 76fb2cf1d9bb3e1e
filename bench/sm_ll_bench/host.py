"""Where our files are, and what machine this is."""

import os
import platform
from pathlib import Path

DATA = Path(__file__).resolve().parents[1]
PREFIX = DATA.parents[2]
PROGRAM = PREFIX / "bin/sm_ll-mpibench"


class BenchError(Exception):
    """Ends the command with this message."""


def version() -> str:
    return (DATA / "version").read_text().strip()


def mpirun() -> str:
    """That of the Open MPI that sm_ll was built for."""
    return (DATA / "mpirun-path").read_text().strip()


def sourcing(prefix: Path = PREFIX) -> list[str]:
    """In front of a command, these words run it with the sm_ll of that build or install."""
    script = prefix / "share/sm_ll/env.sh"
    if not script.exists():
        raise BenchError(
            f"{script} is missing: {prefix} is no build or install with the part 'node' (SM_LL_PARTS)"
        )
    return ["bash", "-c", '. "$0" && exec "$@"', str(script)]


def cores() -> list[int]:
    """One CPU of each core that this process may use."""
    first_of: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
        first_of.setdefault(siblings, cpu)
    return list(first_of.values())


def describe() -> str:
    info: dict[str, str] = {}
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        key, _, value = line.partition(":")
        info.setdefault(key.strip(), value.strip())
    name = info.get("model name", platform.machine())
    if "cpu family" in info:
        name += f" (family {info['cpu family']}, model {info['model']})"
    virtual = "virtual " if "hypervisor" in info.get("flags", "") else ""
    return f"{len(cores())} {virtual}cores of {name}, Linux {platform.release()}"
