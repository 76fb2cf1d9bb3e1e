"""A fat tree in ibsim with a real OpenSM, and the daemon on one of its hosts."""

import ipaddress
import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Record = dict[str, Any]

SM_HOST = 0
LOCAL_HOST = 1
PATIENCE = 60.0  # seconds; only a failing test waits this long


def guid(host: int) -> int:
    return 0x0002C90300000001 + 16 * host


def gid(host: int, prefix: int = 0xFE80 << 48) -> str:
    return str(ipaddress.IPv6Address(prefix << 64 | guid(host)))


def wait_for(what: str, condition: Callable[[], object]) -> float:
    """Returns the seconds that it took."""
    start = time.monotonic()
    while not condition():
        if time.monotonic() - start > PATIENCE:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return time.monotonic() - start


def stop(process: "subprocess.Popen[Any]") -> None:
    process.kill()
    process.wait()


def fat_tree(leaves: int, width: int) -> str:
    """Each leaf has `width` hosts, as many spines, and one narrow spare port after those."""
    lines = []
    for host in range(leaves * width):
        lines += [f"caguid={guid(host) - 1:#x}", f'Hca 1 "H{host}"',
                  f'[1] "L{host // width}"[{host % width + 1}]', ""]
    for leaf in range(leaves):
        lines.append(f'Switch {2 * width + 1} "L{leaf}"')
        lines += [f'[{port + 1}] "H{leaf * width + port}"[1]' for port in range(width)]
        lines += [f'[{width + spine + 1}] "S{spine}"[{leaf + 1}]' for spine in range(width)]
        lines.append("")
    for spine in range(width):
        lines.append(f'Switch {leaves} "S{spine}"')
        lines += [f'[{leaf + 1}] "L{leaf}"[{width + spine + 1}]' for leaf in range(leaves)]
        lines.append("")
    return "\n".join(lines) + "\n"


class Fabric:
    """Use it in a `with`: leaving it ends every process that it started."""

    def __init__(self, leaves: int, width: int) -> None:
        self.hosts = leaves * width
        self.spare_port = 2 * width + 1
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # each client writes 70 small files
        self.folder = Path(tempfile.mkdtemp(prefix="sm_ll-paths-", dir=memory))
        self.folder.chmod(0o755)
        self.processes: list[subprocess.Popen[bytes]] = []
        self.sm: subprocess.Popen[bytes] | None = None
        (self.folder / "opensm.conf").touch()
        (self.folder / "topology").write_text(fat_tree(leaves, width))
        self.simulator = self.start("ibsim", ["stdbuf", "-oL", "ibsim", "-s", "topology"],
                                    {**os.environ, "IBSIM_SOCKNAME": self.folder.name})

    def __enter__(self) -> "Fabric":
        return self

    def __exit__(self, *details: object) -> None:
        for process in reversed(self.processes):
            stop(process)
            assert process.stdin
            process.stdin.close()
        for log in sorted(self.folder.glob("*.log")):  # ctest shows them after a failure
            print(f"--- {log.name}", *log.read_text(errors="replace").splitlines()[-5:], sep="\n")
        shutil.rmtree(self.folder)

    def start(self, name: str, command: Sequence[str], env: dict[str, str]) -> "subprocess.Popen[bytes]":
        with open(self.folder / f"{name}.log", "wb") as log:
            # The process dies with this one, even if a time limit kills it.
            self.processes.append(subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command], cwd=self.folder, env=env,
                stdin=subprocess.PIPE, stdout=log, stderr=log))
        return self.processes[-1]

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text(errors="replace")

    def on_host(self, host: int) -> dict[str, str]:
        """The environment that puts a libibumad program on that host."""
        return {**os.environ, "IBSIM_SOCKNAME": self.folder.name, "SIM_HOST": f"H{host}",
                "LD_PRELOAD": os.environ["UMAD2SIM"]}

    def console(self, command: str = "#") -> None:
        """Gives ibsim a command and waits for its next prompt."""
        wait_for("ibsim's prompt", lambda: "sim> " in self.log("ibsim"))
        prompts = self.log("ibsim").count("sim> ")
        assert self.simulator.stdin
        self.simulator.stdin.write(f"{command}\n".encode())
        self.simulator.stdin.flush()
        wait_for(command, lambda: self.log("ibsim").count("sim> ") > prompts)

    def start_sm(self, *options: str, host: int = SM_HOST) -> None:
        self.console()
        env = {**self.on_host(host), "OSM_CACHE_DIR": str(self.folder), "OSM_TMP_DIR": str(self.folder)}
        command = ["opensm", "-F", "opensm.conf", "-f", "stdout", "-d2", "-s", "0", "--honor_guid2lid"]
        self.sm = self.start("opensm", [*command, *options], env)
        wait_for("OpenSM's first sweep", lambda: "SUBNET UP" in self.log("opensm"))

    def stop_sm(self) -> None:
        assert self.sm
        wait_for("OpenSM to save its LIDs", (self.folder / "guid2lid").exists)
        self.detach(self.sm)

    def detach(self, process: "subprocess.Popen[bytes]") -> None:
        """Kills a client, and tells ibsim, which would keep its place."""
        stop(process)
        self.console("Attached")
        clients = re.findall(rf"Client (\d+): pid {process.pid} ", self.log("ibsim"))
        if clients:
            self.console(f"X {clients[-1]}")

    def assign_lid(self, host: int, lid: int) -> None:
        """Takes effect when the SM next starts."""
        file = self.folder / "guid2lid"
        kept = [line for line in file.read_text().splitlines() if not line.startswith(f"{guid(host):#018x}")]
        file.write_text("\n".join([*kept, "", f"{guid(host):#018x} {lid:#06x} {lid:#06x}", "", ""]))

    def saquery(self, destination: str, *options: str) -> list[Record]:
        """The SA's paths from the local host, in the form of `sm_ll-paths --json`."""
        output = subprocess.run(
            ["saquery", "PR", "--timeout", f"{PATIENCE * 1000:.0f}", "--sgid", gid(LOCAL_HOST),
             "--dgid", destination, *options], cwd=self.folder,
            env=self.on_host(LOCAL_HOST), capture_output=True, text=True, timeout=PATIENCE, check=True).stdout
        # The simulator cuts a table in the middle of its third record.
        return [parse_saquery(dump) for dump in output.split("PathRecord dump:")[1:3]]


def parse_saquery(dump: str) -> Record:
    text = dict(re.findall(r"(\w+)\.{2,}(\S+)", dump))
    value = {name: int(field, 0) for name, field in text.items() if "gid" not in name}
    return {
        "dlid": value["dlid"], "sl": value["sl"], "mtu": 128 << (value["mtu"] & 0x3F),
        "rate": value["rate"] & 0x3F, "slid": value["slid"], "pkey": f"{value['pkey']:#06x}",
        "lifetime": value["pkt_life"] & 0x3F, "preference": value["preference"],
        "reversible": value["num_path_revers"] >> 7, "qos_class": value["qos_class"],
        "traffic_class": value["tclass"], "flow_label": value["hop_flow_raw"] >> 8 & 0xFFFFF,
        "hop_limit": value["hop_flow_raw"] & 0xFF, "dgid": text["dgid"], "sgid": text["sgid"],
    }


class Daemon:
    """`sm_ll-paths serve` on the local host, with sa_tap.cpp between it and libibumad."""

    def __init__(self, fabric: Fabric, directory: Path | None = None) -> None:
        self.fabric = fabric
        self.directory = directory or fabric.folder / "run" / "cache"
        self.tap = fabric.folder / "tap"
        self.tap.mkdir(exist_ok=True)

    def start(self, with_traps: bool = False) -> "Daemon":
        self.launch("serve", with_traps=with_traps)
        self.wait_until_settled()
        return self

    def launch(self, *arguments: str, with_traps: bool = False, sign: str = "serving") -> None:
        """ibsim sends traps only to a client that it takes for an SM."""
        env = {**self.fabric.on_host(LOCAL_HOST), "SA_TAP_DIR": str(self.tap)}
        if with_traps:
            env["SIM_SET_ISSM"] = "1"
        env["LD_PRELOAD"] += " " + os.environ["SA_TAP"]
        # The simulator's shim crashes if OpenSM probes the newcomer before it has registered its agents.
        assert self.fabric.sm
        self.fabric.sm.send_signal(signal.SIGSTOP)
        self.process = self.fabric.start(
            "daemon", [os.environ["SM_LL_PATHS"], *arguments, "--dir", str(self.directory)], env)
        self.wait_for_log(sign)
        self.fabric.sm.send_signal(signal.SIGCONT)

    def wait_for_log(self, text: str) -> None:
        wait_for(f"the daemon to log {text!r}", lambda: text in self.fabric.log("daemon"))

    def be_patient(self, patient: bool = True) -> None:
        """Makes counts of queries exact however slow OpenSM is. No query may be lost meanwhile."""
        if patient:
            (self.tap / "patient").touch()
        else:
            (self.tap / "patient").unlink()

    def skip(self, seconds: int) -> None:
        """Moves the daemon's clock on."""
        with open(self.tap / "skip", "ab") as file:
            file.write(bytes(seconds))

    def run(self, *arguments: str) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([os.environ["SM_LL_PATHS"], *arguments, "--dir", str(self.directory)],
                              capture_output=True, text=True, timeout=PATIENCE, check=False)

    def json(self, *arguments: str) -> Any:
        result = self.run(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def port(self) -> Record:
        status: Record = self.json("stats")["ports"][0]
        return status

    def has_reached(self, least: dict[str, int]) -> bool:
        port = self.port()
        return all(port[name] >= value for name, value in least.items())

    def wait_until_settled(self) -> float:
        def settled() -> bool:
            port = self.port()
            return bool(port["subscribed"] and not port["pending"])
        return wait_for("the daemon to be subscribed and idle", settled)

    def packets(self) -> list[str]:
        """What it has sent to the SA, as the tap saw it."""
        return (self.tap / "sent").read_text().splitlines()

    def run_ranks(self, ranks: int, hosts: Sequence[int]) -> bytes:
        """Each rank looks up each host. Returns the records, on which all must agree."""
        return subprocess.run(
            [os.environ["RANKS"], str(self.directory), str(ranks), gid(LOCAL_HOST), *map(gid, hosts)],
            stdout=subprocess.PIPE, timeout=PATIENCE, check=True).stdout
