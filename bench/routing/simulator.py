"""Fat trees on ibsim, managed by a real OpenSM. The routing benchmark and tests share this."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

PATIENCE_SECONDS = 300
SWEEP_DONE = "SUBNET UP (sweep disabled)"  # The last line that a sweep logs.
ALL_LINKS = ("--busiest", "1000000")
Tables = dict[tuple[int, int], int]  # (switch GUID, LID) -> port

# Unwind when terminated, so that no simulator is left running.
signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))


class Cable(NamedTuple):
    lower: str
    lower_port: int
    upper: str
    upper_port: int


@dataclass
class Tree:
    hosts: list[Cable] = field(default_factory=list)
    cables: list[Cable] = field(default_factory=list)
    switches: list[str] = field(default_factory=list)
    roots: list[str] = field(default_factory=list)
    aggregation_nodes: list[Cable] = field(default_factory=list)

    def guid(self, switch: str) -> int:
        """ibsim numbers the switches in the order of its file."""
        return 0x200000 + self.switches.index(switch)

    def without(self, lost: Sequence[Cable]) -> Tree:
        gone = set(lost)
        return replace(self, cables=[c for c in self.cables if c not in gone])

    def damaged(self, share: float, seed: int) -> Tree:
        return self.without(random.Random(seed).sample(self.cables, round(share * len(self.cables))))

    def ibsim_file(self) -> str:
        ports: dict[str, dict[int, str]] = {name: {} for name in self.switches}
        ports |= {cable.lower: {} for cable in self.hosts + self.aggregation_nodes}
        for lower, lower_port, upper, upper_port in self.hosts + self.aggregation_nodes + self.cables:
            ports[lower][lower_port] = f'"{upper}"[{upper_port}]'
            ports[upper][upper_port] = f'"{lower}"[{lower_port}]'
        lines = []
        for index, (name, ends) in enumerate(ports.items()):
            if index >= len(ports) - len(self.aggregation_nodes):
                lines += ["vendid=0x2c9", "devid=0xcf09"]
            lines.append(f'Switch 36 "{name}"' if index < len(self.switches) else f'Hca {max(ends)} "{name}"')
            lines += [f"[{port}] {end}" for port, end in sorted(ends.items())] + [""]
        return "\n".join(lines) + "\n"


def fat_tree(pods: int, half: int = 18) -> Tree:
    """Switches with `half` ports down and as many up. One pod means two levels, with 2 * half leaves."""
    tree = Tree()
    leaves = 2 * half if pods == 1 else half
    parallel = max(n for n in range(1, half + 1) if half % n == 0 and n * pods <= 2 * half)
    cores = [[f"C{plane}-{core}" for core in range(half // parallel)] for plane in range(half)]
    for pod in range(pods):
        for index in range(leaves):
            leaf = f"L{pod}-{index}"
            tree.switches.append(leaf)
            tree.hosts += [Cable(f"H{pod}-{index}-{n}", 1, leaf, 1 + n) for n in range(half)]
            tree.cables += [Cable(leaf, half + 1 + n, f"S{pod}-{n}", 1 + index) for n in range(half)]
    spines = [f"S{pod}-{plane}" for pod in range(pods) for plane in range(half)]
    tree.switches += spines
    if pods == 1:
        tree.roots = spines
        return tree
    tree.roots = [core for plane in cores for core in plane]
    tree.switches += tree.roots
    for index, spine in enumerate(spines):
        pod, plane = divmod(index, half)
        for n in range(half):
            core, cable = divmod(n, parallel)
            tree.cables.append(Cable(spine, half + 1 + n, cores[plane][core], 1 + pod * parallel + cable))
    return tree


def wait_until(done: Callable[[], bool], process: subprocess.Popen[str], log: Path) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not done():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"{process.args!r} ended or stalled:\n{log.read_text()[-2000:]}")
        time.sleep(0.05)


@contextlib.contextmanager
def running(command: list[str], log: Path, env: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    with log.open("w") as output, subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=output, stderr=output, text=True, bufsize=1,
            cwd=log.parent, env=env) as process:
        try:
            yield process
        finally:
            process.kill()


def type_into(process: subprocess.Popen[str], line: str) -> None:
    assert process.stdin is not None
    process.stdin.write(line + "\n")


class Fabric:
    """A running ibsim. Its clients work in one scratch folder."""

    def __init__(self, tree: Tree, build: Path, folder: Path, env: dict[str, str],
                 ibsim: subprocess.Popen[str]) -> None:
        self.build, self.folder, self.ibsim = build, folder, ibsim
        shims = glob.glob("/usr/lib/*/umad2sim/*.so") + glob.glob("/usr/lib*/umad2sim/*.so")
        if not shims:
            raise RuntimeError("libumad2sim.so not found (Debian: libumad2sim0)")
        self.env = env | {"LD_PRELOAD": shims[0], "LD_LIBRARY_PATH": str(build / "lib"),
                          "OSM_TMP_DIR": str(folder), "OSM_CACHE_DIR": str(folder)}
        self.roots = folder / "roots"
        self.roots.write_text("".join(f"{tree.guid(root):#x}\n" for root in tree.roots))

    def set_cables(self, cables: Sequence[Cable], up: bool) -> None:
        log = self.folder / "ibsim.log"
        for cable in cables:
            prompts = log.read_text().count("sim>")
            type_into(self.ibsim, f'{"ReLink" if up else "Unlink"} "{cable.lower}"[{cable.lower_port}]')
            wait_until(lambda: log.read_text().count("sim>") > prompts, self.ibsim, log)

    def save(self, *command: str) -> Path:
        """Runs an InfiniBand tool and returns the file that holds its output."""
        path = self.folder / f"{command[0]}.txt"
        with path.open("w") as output:
            subprocess.run([*command, "--timeout", str(PATIENCE_SECONDS * 1000)], stdout=output,
                           stderr=subprocess.DEVNULL, cwd=self.folder, env=self.env,
                           check=True, timeout=PATIENCE_SECONDS)
        return path

    def tables(self) -> Tables:
        """What the simulated switches hold."""
        return parse_tables(self.save("dump_fts", "-n").read_text())

    def audit(self, *options: str) -> dict[str, Any]:
        command = [str(self.build / "bin/sm_ll-route"), str(self.save("ibnetdiscover")), "--json", "--audit",
                   str(self.save("dump_fts", "-n")), *options]
        result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        if result.returncode not in (0, 1):
            raise RuntimeError(result.stderr)
        report: dict[str, Any] = json.loads(result.stdout)
        return report

    def ibdmchk_agrees(self, *options: str) -> bool:
        """Needs OpenSM's dumps (-D 0x43). ibdmchk crashes after its verdict, so its status says nothing."""
        command = ["stdbuf", "-oL", "ibdmchk", "-s", "opensm-subnet.lst", "-f", "opensm.fdbs",
                   "-m", "opensm.mcfdbs", *options]
        text = subprocess.run(command, capture_output=True, text=True, cwd=self.folder,
                              timeout=PATIENCE_SECONDS).stdout
        (self.folder / "ibdmchk.txt").write_text(text)
        return "no credit loops found" in text and "-I- Scanned:" in text and "-E-" not in text

    @contextlib.contextmanager
    def opensm(self, engine: str, *options: str) -> Iterator[OpenSm]:
        """Yields once the subnet is up. It sweeps only when told to."""
        (self.folder / "levels").write_text("osm_state_mgr.c 0x07\nosm_ucast_mgr.c 0x07\n")
        (self.folder / "opensm.conf").write_text(
            f"event_plugin_name sm_ll_route\nper_module_logging_file {self.folder}/levels\n"
            f"dump_files_dir {self.folder}\nforce_log_flush TRUE\nsweep_on_trap FALSE\n"
            "transaction_timeout 60000\n")
        log = self.folder / "opensm.log"
        log.write_text("")
        command = ["opensm", "-F", "opensm.conf", "-f", str(log), "-s", "0", "--console", "local",
                   "-R", engine, *options]
        with running(command, self.folder / "console.log", self.env) as process:
            manager = OpenSm(process, log)
            manager.wait_for(SWEEP_DONE, 1)
            yield manager


@dataclass
class OpenSm:
    process: subprocess.Popen[str]
    log: Path

    def wait_for(self, message: str, times: int) -> None:
        wait_until(lambda: self.log.read_text().count(message) >= times, self.process, self.log)

    def sweep(self, until: str = SWEEP_DONE) -> None:
        before = self.log.read_text().count(until)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for(until, before + 1)

    def reroute(self) -> None:
        before = self.log.read_text().count("REROUTE COMPLETE")
        type_into(self.process, "reroute")
        self.wait_for("REROUTE COMPLETE", before + 1)

    def engine_used(self) -> str:
        """OpenSM falls back to minhop without much ado."""
        return str(re.findall(r"(\S+) tables configured on all switches", self.log.read_text())[-1])

    def seconds_between(self, first: str, second: str) -> float:
        def time_of(message: str) -> float:
            text = self.log.read_text()
            hours, minutes, seconds, micros = re.findall(
                r"(\d\d):(\d\d):(\d\d) (\d{6}) ", text[:text.index(message)])[-1]
            return int(hours) * 3600 + int(minutes) * 60 + int(seconds) + int(micros) / 1e6
        return (time_of(second) - time_of(first)) % 86400

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@contextlib.contextmanager
def simulate(tree: Tree, build: Path) -> Iterator[Fabric]:
    with tempfile.TemporaryDirectory(prefix="sm_ll-routing-") as name:
        folder = Path(name)
        (folder / "tree.net").write_text(tree.ibsim_file())
        env = {"PATH": os.environ["PATH"] + ":/usr/sbin", "IBSIM_SOCKNAME": f"sm_ll-{uuid.uuid4().hex[:12]}"}
        switches, hosts = len(tree.switches), len(tree.hosts + tree.aggregation_nodes)
        command = ["stdbuf", "-o0", "ibsim", "-s", "-N", str(switches + hosts + 1), "-S", str(switches + 1),
                   "-P", str(40 * switches + 4 * hosts), "tree.net"]
        log = folder / "ibsim.log"
        with running(command, log, env) as ibsim:
            wait_until(lambda: "sim>" in log.read_text(), ibsim, log)
            yield Fabric(tree, build.resolve(), folder, env, ibsim)


def parse_tables(text: str) -> Tables:
    tables: Tables = {}
    switch = 0
    for line in text.splitlines():
        words = line.split()
        if line.startswith("Unicast"):
            switch = int(words[words.index("guid") + 1], 16)
        elif line.startswith("0x"):
            tables[switch, int(words[0], 16)] = int(words[1])
    return tables


def changes(before: Tables, after: Tables) -> int:
    return sum(before.get(entry) != after.get(entry) for entry in before.keys() | after.keys())


def shares(tree: Tree, report: dict[str, Any], cables: Sequence[Cable]) -> list[float]:
    """Each cable's load, in each direction, over the mean of its lower switch's uplinks.

    The report must list all links.
    """
    loads = {(link["from"]["name"], link["port"]): link["paths"] for link in report["busiest_links"]}
    result = []
    for cable in cables:
        siblings = [c for c in tree.cables if c.lower == cable.lower]
        for load in ({c: loads.get((c.lower, c.lower_port), 0) for c in siblings},
                     {c: loads.get((c.upper, c.upper_port), 0) for c in siblings}):
            result.append(load[cable] * len(load) / sum(load.values()))
    return result
