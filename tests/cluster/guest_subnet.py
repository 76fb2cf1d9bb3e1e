"""Runs in guest1 for infiniband.py: ibsim, OpenSM and the path cache. Usage: guest_subnet.py FLAGS_FOLDER

The file `move` in that folder gives the second guest's port a new LID, of which nobody is told.
"""

import json
import sys
import time
from pathlib import Path

from subnet import LOCAL_HOST, Daemon, Fabric

PREFIX = 0xFD00 << 48  # unlike the default fe80::, one that an Ethernet port can have
NEW_LID = 777
DIRECTORY = "/run/sm_ll"  # the default, so the jobs need no option
PARTITIONS = "Default=0x7fff : ALL=limited, SELF=full;\ncompute=0x1 : ALL=full;\n"

if __name__ == "__main__":
    flags = Path(sys.argv[1])
    with Fabric(1, 3) as fabric:
        (fabric.folder / "opensm.conf").write_text(f"subnet_prefix {PREFIX:#x}\n")
        (fabric.folder / "partitions").write_text(PARTITIONS)
        fabric.start_sm("-P", "partitions")
        daemon = Daemon(fabric, Path(DIRECTORY)).start()
        daemon.be_patient()
        print(json.dumps({"pid": daemon.process.pid, "packets": str(daemon.tap / "sent")}), flush=True)
        while daemon.process.poll() is None:
            if (flags / "move").exists() and not (flags / "moved").exists():
                daemon.be_patient(False)
                fabric.stop_sm()
                fabric.assign_lid(LOCAL_HOST + 1, NEW_LID)
                fabric.start_sm("-P", "partitions")
                (flags / "moved").touch()
            time.sleep(0.2)
