"""Two QEMU guests joined by Soft-RoCE, and the ways to run commands in them. See README.md."""

import contextlib
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import guest_image

HERE = Path(__file__).resolve().parent
GUESTS = (1, 2)
BED_VARIABLE = "SM_LL_GUESTS"
BOOT_SECONDS = 300


class Job:
    """A command that runs in a guest. Its output and status arrive as files."""

    def __init__(self, bed: "Bed", folder: Path) -> None:
        self.bed = bed
        self.folder = folder

    def read(self, stream: str) -> str:
        return (self.folder / stream).read_text(errors="replace")

    def output(self) -> str:
        return self.read("stdout") + self.read("stderr")

    def ended(self) -> bool:
        return self.read("status").endswith("\n")

    def wait(self, seconds: float = float("inf")) -> int:
        if not self.bed.wait_until(self.ended, seconds):
            raise TimeoutError(f"Still running after {seconds} s:\n{self.output()}")
        return int(self.read("status"))

    def relay(self) -> int:
        """Prints the output as it comes, and returns the status."""
        with (self.folder / "stdout").open("rb") as out, (self.folder / "stderr").open("rb") as err:
            def copy() -> bool:
                ended = self.ended()
                for source, sink in ((out, sys.stdout.buffer), (err, sys.stderr.buffer)):
                    sink.write(source.read())
                    sink.flush()
                return ended
            self.bed.wait_until(copy, float("inf"))
        return self.wait()


class Bed:
    """Running guests. `folder` is writable in both of them, under the same name as on the host."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def wait_until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition():
            for guest in GUESTS:
                if (self.folder / f"guest{guest}.stopped").exists():
                    log = (self.folder / f"guest{guest}.log").read_text(errors="replace")
                    raise SystemExit(f"guest{guest} has stopped:\n{log}")
            if time.monotonic() > deadline:
                return False
            time.sleep(0.05)
        return True

    def start(self, guest: int, command: Sequence[str], variables: Mapping[str, str] = {}) -> Job:
        """Starts a command with the caller's environment and working folder."""
        folder = Path(tempfile.mkdtemp(prefix="job", dir=self.folder))
        environment = {**os.environ, **variables, "TMPDIR": "/run/tmp"}
        words = ["env", *(f"{name}={value}" for name, value in environment.items()), *command]
        (folder / "script").write_text(f"cd {shlex.quote(os.getcwd())} && exec {shlex.join(words)}\n")
        for stream in ("stdout", "stderr", "status"):
            (folder / stream).touch()
        # Without O_NONBLOCK this would wait for ever for a guest that has stopped.
        with open(os.open(self.folder / f"guest{guest}.jobs.in", os.O_WRONLY | os.O_NONBLOCK), "w") as jobs:
            jobs.write(folder.name + "\n")
        return Job(self, folder)

    def mpirun(self, arguments: Sequence[str], more_variables: Mapping[str, str] = {}) -> Job:
        """Starts mpirun on guest1, with the first half of the ranks there and the rest on guest2."""
        ranks = count_ranks(arguments)
        with tempfile.NamedTemporaryFile("w", prefix="hosts", dir=self.folder, delete=False) as hosts:
            hosts.write(f"guest1 slots={(ranks + 1) // 2}\nguest2 slots={max(ranks // 2, 1)}\n")
        variables = launcher_settings("none" if "--host" in arguments else hosts.name)
        variables |= {"OMPI_MCA_mpi_yield_when_idle": "1"}
        variables |= {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        # hwloc's plugins load graphics and XML libraries, which takes seconds under emulation.
        variables |= {"HWLOC_PLUGINS_PATH": "/run/tmp/none", **more_variables}
        return self.start(1, [*with_our_components(), "mpirun", *arguments], variables)

    def set_link(self, up: bool) -> None:
        """Plugs or pulls the cable under Soft-RoCE."""
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.connect(str(self.folder / "guest1.monitor"))
            monitor.sendall(f"set_link link1 {'on' if up else 'off'}\n".encode())
            answer = b""
            while answer.count(b"(qemu)") < 2:
                answer += monitor.recv(4096)


def launcher_settings(hostfile: str) -> dict[str, str]:
    """The variables for Open MPI 4's launcher and for Open MPI 5's. Each ignores the other's."""
    agent = str(HERE / "guest_rsh")
    orte = {"orte_default_hostfile": hostfile, "plm_rsh_agent": agent, "plm_rsh_no_tree_spawn": "1",
            "orte_leave_session_attached": "1", "oob_tcp_if_include": "eth0",
            "rmaps_base_oversubscribe": "1", "rmaps_base_mapping_policy": "slot",
            "hwloc_base_binding_policy": "none"}
    prrte = {"prte_default_hostfile": hostfile, "plm_ssh_agent": agent, "plm_ssh_no_tree_spawn": "1",
             "prte_leave_session_attached": "1", "prte_if_include": "eth0",
             "rmaps_default_mapping_policy": "slot:oversubscribe", "hwloc_default_binding_policy": "none"}
    return {prefix + name: value for prefix, settings in (("OMPI_MCA_", orte), ("PRTE_MCA_", prrte))
            for name, value in settings.items()}


def count_ranks(arguments: Sequence[str]) -> int:
    """The sum of the first rank count of each program on an mpirun command line; 2 if there is none."""
    programs = " ".join(word.replace(" ", "_") for word in arguments).split(" : ")
    counts = (re.search(r"(?:^| )(?:--?np?|-c) (\d+)", program) for program in programs)
    return sum(int(count[1]) for count in counts if count) or 2


def with_our_components() -> list[str]:
    """Words to put before a command: none if an env.sh was sourced, else those that source the build's."""
    if any(name.endswith("mca_base_component_path") and "sm_ll" in path for name, path in os.environ.items()):
        return []
    script = HERE.parent.parent / "build/share/sm_ll/env.sh"
    if not script.exists():
        raise SystemExit(f"Source an install's env.sh, or build into {script.parents[2]}.")
    return ["sh", "-c", '. "$0" && exec "$@"', str(script)]


def qemu_command(image: Path, folder: Path, guest: int, cached: bool) -> list[str]:
    name = folder / f"guest{guest}"
    # On a busy host the kernel measures the TSC's rate wrongly, and its clock would run many times too fast.
    # Without random addresses, the emulator translates a library once, not for each process.
    kernel_words = ("console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests no_timer_check "
                    f'tsc=unstable init_on_alloc=0 norandmaps number={guest} bed="{folder}" '
                    f'cache={"loose" if cached else "mmap"} '
                    f'setup="{HERE / "guest_setup.sh"}"')
    # QEMU drops the barriers of a guest that can never have a second CPU. virtio needs them: its device runs
    # in another thread, and a queue stalls for good if one side misses the other's signal.
    cpus = int(os.environ.get("SM_LL_GUEST_CPUS", "1"))
    command = [guest_image.program("qemu-system-x86_64"), "-accel", "tcg", "-cpu", "Nehalem", "-m", "2G",
               "-smp", f"{cpus},maxcpus={max(cpus, 2)}", "-nodefaults", "-display", "none",
               "-kernel", str(image / "kernel"), "-initrd", str(image / "initramfs"), "-append", kernel_words,
               "-serial", "stdio", "-serial", f"pipe:{name}.jobs", "-no-reboot",
               "-monitor", f"unix:{name}.monitor,server,nowait"]
    for tag, path, mode in (("root", "/", "on"), ("usr", "/usr", "on"), ("bed", str(folder), "off")):
        command += ["-virtfs", f"local,path={path},mount_tag={tag},readonly={mode},security_model=none,"
                    "multidevs=remap"]
    for link in (0, 1):
        command += ["-netdev", f"stream,id=link{link},server={'on' if guest == 1 else 'off'},addr.type=unix,"
                    f"addr.path={folder}/link{link}",
                    "-device", f"virtio-net-pci,netdev=link{link},romfile=,mac=52:54:00:00:0{link}:0{guest}"]
    return command


@contextlib.contextmanager
def running(cached: bool = False) -> Iterator[Bed]:
    """The guests of an enclosing `guests run`, or else fresh ones that stop on the way out.

    `cached` guests start programs sooner, but do not see what changes on the host outside their folder.
    """
    if BED_VARIABLE in os.environ:
        yield Bed(Path(os.environ[BED_VARIABLE]))
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    image = guest_image.prepare()
    with contextlib.ExitStack() as stack:
        bed = Bed(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sm_ll-guests-", dir="/tmp"))))
        for guest in GUESTS:
            stack.enter_context(qemu(image, bed.folder, guest, cached))
            bed.wait_until((bed.folder / "link1").exists, BOOT_SECONDS)
        if not bed.wait_until(lambda: len(list(bed.folder.glob("*.ready"))) == len(GUESTS), BOOT_SECONDS):
            raise SystemExit("The guests did not boot:\n" + (bed.folder / "guest1.log").read_text())
        yield bed


@contextlib.contextmanager
def qemu(image: Path, folder: Path, guest: int, cached: bool) -> Iterator[None]:
    name = f"{folder}/guest{guest}"
    os.mkfifo(f"{name}.jobs.in")
    os.mkfifo(f"{name}.jobs.out")
    # The shell marks the guest's end for every process that waits on it. setpriv ends both with their parent.
    tied = ["setpriv", "--pdeathsig", "KILL"]
    command = [*tied, "sh", "-c", '"$@"; : >"$0"', f"{name}.stopped"]
    command += [*tied, *qemu_command(image, folder, guest, cached)]
    with open(f"{name}.log", "wb") as log, subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
        try:
            yield
        finally:
            process.kill()
