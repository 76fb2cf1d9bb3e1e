"""The MPIs under test, and how to start a job on each."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import host

OURS = ("sm_ll", "plain", "baseline")
STOCK = ("vader", "sm")
PEERS = ("vader", "sm", "ucx", "intel")
SYSTEM = (*OURS, "vader", "control")
EVERYONE = (*SYSTEM, "sm", "ucx", "intel")

# What the user's shell says to one MPI must not reach another, nor tune one contender unseen.
FOREIGN_SETTINGS = ("OMPI_", "OPAL_", "PMIX_", "UCX_", "I_MPI_", "FI_")


@dataclass(frozen=True)
class Contender:
    name: str
    description: str
    launcher: Sequence[str]
    program: Path = host.PROGRAM
    settings: Mapping[str, str] = field(default_factory=dict)
    hydra: bool = False  # Intel's launcher rather than Open MPI's
    lane: bool | None = None  # For sm_ll, whether its lane and collectives must be on; None for a peer.

    def command(self, ranks: int, cores: Sequence[int], full_node: bool, program: Sequence[str]) -> list[str]:
        """Ranks get a core each, or else share these cores. With full_node, the MPI is not told so."""
        crowded = ranks > len(cores)
        if self.hydra:
            chosen = (
                {"I_MPI_PIN": "off"} if crowded else {"I_MPI_PIN_PROCESSOR_LIST": cpu_list(cores[:ranks])}
            )
            if crowded and full_node:
                chosen |= {"I_MPI_WAIT_MODE": "0", "I_MPI_THREAD_YIELD": "0"}
            placement = [word for setting in chosen.items() for word in ("-genv", *setting)]
        elif crowded and full_node:
            placement = [
                "--host",
                f"localhost:{ranks}",
                "--bind-to",
                "none",
                "--mca",
                "mpi_yield_when_idle",
                "0",
            ]
        elif crowded:
            placement = ["--host", f"localhost:{len(cores)}", "--oversubscribe", "--bind-to", "none"]
        else:
            placement = ["--map-by", "core", "--bind-to", "core"]
        return ["taskset", "-c", cpu_list(cores), *self.launcher, *placement, "-n", str(ranks), *program]

    def environment(self) -> dict[str, str]:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN_SETTINGS)}
        return {**kept, **self.settings}

    def tuned(self, name: str, parameters: Mapping[str, str]) -> "Contender":
        settings = {f"OMPI_MCA_{key}": value for key, value in parameters.items()}
        return replace(self, name=name, settings={**self.settings, **settings})

    def objection(self, counters: Mapping[str, float]) -> str | None:
        """Why sm_ll's counters do not prove that this contender ran, if they do not."""
        lane = counters.get("lane_messages", 0) > 0
        collectives = counters.get("shared_collectives", 0) + counters.get("message_collectives", 0) > 0
        carried = lane or counters.get("btl_messages", 0) > 0
        if carried and lane == collectives == self.lane:
            return None
        wanted = "the lane and the collectives" if self.lane else "the BTL alone"
        return f"sm_ll's counters do not show {wanted} at work: {dict(counters) or 'there are none'}"


def cpu_list(cores: Sequence[int]) -> str:
    return ",".join(map(str, cores))


def open_mpi_launcher(mpirun: str, *options: str) -> list[str]:
    return [mpirun, *(["--allow-run-as-root"] if os.geteuid() == 0 else []), *options]


def system_contender(name: str, prefix: Path = host.PREFIX) -> Contender:
    """A contender on the Open MPI that sm_ll was built for."""
    mpirun = host.mpirun()
    banner = subprocess.run([mpirun, "--version"], capture_output=True, text=True, check=True).stdout
    version = "Open MPI " + banner.splitlines()[0].split()[-1]
    if name not in OURS:
        role = "vader" if name == "vader" else "vader again, to show the noise"
        return Contender(name, f"{version}, {role}", open_mpi_launcher(mpirun, "--mca", "btl", "self,vader"))
    launcher = host.sourcing(prefix) + open_mpi_launcher(mpirun, "--mca", "btl", "sm_ll,openib")
    if name != "plain":
        role = "sm_ll" if name == "sm_ll" else "another build of sm_ll"
        return Contender(name, f"{version}, {role}", launcher, lane=True)
    plain = Contender(name, f"{version}, sm_ll as a plain BTL", launcher, lane=False)
    return plain.tuned(name, {"pml_sm_ll_enable": "0", "coll_sm_ll_enable": "0"})
