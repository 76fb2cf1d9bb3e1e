"""A record of a real OpenSM's, served by the cache, sets the MTU of the queue pair under an MPI message.

The guests' addresses are the GIDs of two simulated ports. Their link allows 4096 bytes; the SA says 2048.
"""

import json
import os
import re
import sys
import unittest

import bed
from guest_fabric import PREFIX
from subnet import LOCAL_HOST, gid

SECONDS = 240
DIRECTORY = "/run/sm_ll"  # the default, so the job needs no option


class InGuests(unittest.TestCase):
    def output(self, job: bed.Job) -> str:
        self.assertEqual(job.wait(SECONDS), 0, job.output())
        return job.output()

    def connections(self, guests: bed.Bed) -> list[tuple[str, str]]:
        """Sends the message. Returns each end's MTU, as its queue pair reports it, and its route's origin."""
        output = self.output(guests.mpirun(["-np", "2", "--mca", "btl", "self,openib", "--mca",
                                            "btl_base_verbose", "10", os.environ["ONE_MESSAGE"]]))
        self.assertIn("received with 0 wrong", output)
        return sorted(re.findall(r"mtu=(\d+) route=(\w+)", output))

    def test_the_record_sets_the_mtu(self) -> None:
        guests = self.enterContext(bed.running())
        addresses = {1: gid(LOCAL_HOST, PREFIX), 2: gid(LOCAL_HOST + 1, PREFIX)}
        fabric = guests.start(1, [sys.executable, "-B", "guest_fabric.py", DIRECTORY])
        for guest, address in addresses.items():
            script = f"ip -4 address flush dev eth1 && ip address add {address}/64 dev eth1 nodad"
            self.output(guests.start(guest, ["sh", "-c", script]))
        guests.wait_until(lambda: "}\n" in fabric.read("stdout") or fabric.ended(), SECONDS)
        self.assertIn('"pid"', fabric.read("stdout"), fabric.output())

        self.assertEqual(self.connections(guests), [("2048", "cache"), ("2048", "peer")])
        records = json.loads(self.output(guests.start(1, [os.environ["SM_LL_PATHS"], "list", "--json"])))
        self.assertEqual([(record["dgid"], record["mtu"]) for record in records], [(addresses[2], 2048)])

        # The killed daemon's table stays where it was, and must not be believed.
        daemon = json.loads(fabric.read("stdout"))["pid"]
        self.output(guests.start(1, ["sh", "-c", f"kill -KILL {daemon} && test -f {DIRECTORY}/table"]))
        self.assertEqual(self.connections(guests), [("4096", "peer"), ("4096", "rdma_cm")])


if __name__ == "__main__":
    unittest.main()
