"""Runs in guest1 for in_guests.py: ibsim, OpenSM and the daemon, until the daemon is killed."""

import json
import sys
from pathlib import Path

from subnet import Daemon, Fabric

PREFIX = 0xFD00 << 48  # unlike the default fe80::, one that an Ethernet port prefers

if __name__ == "__main__":
    with Fabric(1, 3) as fabric:
        (fabric.folder / "opensm.conf").write_text(f"subnet_prefix {PREFIX:#x}\n")
        fabric.start_sm()
        daemon = Daemon(fabric, Path(sys.argv[1])).start()
        print(json.dumps({"pid": daemon.process.pid}), flush=True)
        daemon.process.wait()
