"""Builds the guests' kernel and initramfs from Debian's packages, once, in the user's cache folder."""

import fcntl
import hashlib
import lzma
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

MODULES = "virtio_pci virtio_net 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm ib_umad".split()
PROGRAMS = {"qemu-system-x86_64": "qemu-system-x86", "busybox": "busybox-static", "depmod": "kmod",
            "rdma": "iproute2"}
SEARCH_PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"

# The kernel hands `setup` and the other unknown words of its command line to init as variables.
INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod "$module"; done
/busybox mount -t 9p -o ro,trans=virtio,msize=512000,cache="$cache" root /host
exec /busybox chroot /host /bin/sh "$setup"
"""


def program(name: str) -> str:
    found = shutil.which(name, path=SEARCH_PATH)
    if not found:
        raise SystemExit(f"The test guests need {name}: apt-get install {PROGRAMS.get(name, name)}")
    return found


def output(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def unpack_kernel_package(work: Path) -> Path:
    package = re.search(r"Depends: (linux-image-\S+)", output("apt-cache", "depends", "linux-image-amd64"))
    if not package:
        raise SystemExit("apt knows no linux-image-amd64: run apt-get update")
    output("apt-get", "-qq", "-o", "APT::Sandbox::User=root", "download", package[1], cwd=work)
    output("dpkg-deb", "-x", next(work.glob("*.deb")), work / "package")
    return work / "package"


def uncompressed(kernel: Path) -> bytes:
    """The ELF kernel inside a bzImage. Unpacking it here saves every boot seconds of emulation."""
    image = kernel.read_bytes()
    return lzma.LZMADecompressor().decompress(image[image.index(b"\xfd7zXZ\0\0"):])


def write_initramfs(package: Path, tree: Path, archive: Path) -> None:
    release = next((package / "lib/modules").iterdir()).name
    output(program("depmod"), "-b", package, release)
    plan = output(program("modprobe"), "-d", package, "-S", release, "--show-depends", "-a", *MODULES)
    (tree / "modules").mkdir(parents=True)
    (tree / "host").mkdir()
    for order, module in enumerate(dict.fromkeys(re.findall(r"^insmod (\S+)", plan, re.MULTILINE))):
        shutil.copy(module, tree / "modules" / f"{order:02}-{Path(module).name}")
    shutil.copy(program("busybox"), tree / "busybox")
    (tree / "init").write_text(INIT)
    (tree / "init").chmod(0o755)
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    with archive.open("wb") as file:
        subprocess.run([program("busybox"), "cpio", "-o", "-H", "newc"], cwd=tree, input=names.encode(),
                       stdout=file, check=True)


def prepare() -> Path:
    """The folder that holds `kernel` and `initramfs`."""
    for name in PROGRAMS:
        program(name)
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "sm_ll"
    image = cache / ("guest-" + hashlib.sha256(repr((MODULES, INIT)).encode()).hexdigest()[:12])
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not image.exists():
            with tempfile.TemporaryDirectory(dir=cache) as name:
                work = Path(name)
                package = unpack_kernel_package(work)
                (work / "image").mkdir()
                (work / "image/kernel").write_bytes(uncompressed(next(package.glob("boot/vmlinuz-*"))))
                write_initramfs(package, work / "tree", work / "image/initramfs")
                (work / "image").rename(image)
    return image
