"""Where our files are, and what machine this is."""

import os
import platform
from pathlib import Path

DATA = Path(__file__).resolve().parents[1]
PREFIX = DATA.parents[2]
PROGRAM = PREFIX / "bin/sm_ll-mpibench"
ENV_SH = PREFIX / "share/sm_ll/env.sh"


class BenchError(Exception):
    """Ends the command with this message."""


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
