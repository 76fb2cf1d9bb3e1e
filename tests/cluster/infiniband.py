"""The whole chain: OpenSM on ibsim, sm_ll-paths, openib's InfiniBand branch, a queue pair, checked data.

The guests' addresses are the GIDs of two simulated ports, which are limited members of the default partition
and full members of another. Their link allows 4096 bytes; the SA says 2048.
"""

import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

import bed
from guest_subnet import NEW_LID, PREFIX
from jobs import PROGRAMS, SECONDS, OnGuests, by_guest, preloaded
from subnet import LOCAL_HOST, gid

GIDS = {guest: gid(LOCAL_HOST + guest - 1, PREFIX) for guest in bed.GUESTS}
ONE_MESSAGE = f"{PROGRAMS}/cluster/one_message"


def as_infiniband(guest: int, settings: Mapping[str, object]) -> list[str]:
    return preloaded({"GID": GIDS[guest], "PKEYS": "7fff 8001", **settings})


class InfiniBand(OnGuests):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        for guest, address in GIDS.items():
            cls.run_on(guest, f"ip address add {address}/64 dev eth1 nodad")
            cls.addClassCleanup(cls.run_on, guest, f"ip address del {address}/64 dev eth1")

    def send(self, first: Mapping[str, object], second: Mapping[str, object], *arguments: str,
             **parameters: str) -> bed.Job:
        ports = by_guest(as_infiniband(1, first), as_infiniband(2, second))
        return self.start("-np", "2", *ports, ONE_MESSAGE, *arguments, btl_base_verbose="10", **parameters)

    def delivered(self, job: bed.Job) -> str:
        output = self.output_of(job)
        self.assertIn("rank 1 has received the right data", output)
        return output

    def assert_routes(self, job: bed.Job, records: list[str], mtu: int, origin: str) -> None:
        """The records that were handed to rdma_cm, and what both queue pairs report."""
        output = self.delivered(job)
        used = re.findall(r"preload: route (.*)", output)
        self.assertRegex(";".join(used), f"^{';'.join(records)}$", output)
        self.assertCountEqual(re.findall(r"mtu=(\d+) route=(\w+)", output),
                              [(str(mtu), origin), (str(mtu), "peer")], output)
        self.assertEqual("rdma_cm is asked" in output, origin == "rdma_cm", output)

    def test_the_whole_chain(self) -> None:
        # This one needs no cache, and mostly waits.
        crossed = self.send({}, {"FAULTS": "lose withdrawn", "BUSY_SECONDS": 31}, "both ways",
                            btl_openib_paths_dir="/run/none")
        script = Path(__file__).with_name("guest_subnet.py")
        subnet = self.guests.start(1, [sys.executable, "-B", str(script), str(self.flags)])
        self.guests.wait_until(lambda: "}\n" in subnet.read("stdout") or subnet.ended(), SECONDS)
        self.assertFalse(subnet.ended(), subnet.output())
        daemon = json.loads(subnet.read("stdout"))
        record = self.run_on(1, f"{os.environ['SM_LL_PATHS']} get --pkey 0x8001 --json {GIDS[2]}")
        lid = json.loads(record)["dlid"]

        with self.subTest("a busy callee costs neither its route nor a query"):
            packets = self.run_on(1, f"grep -c '^.. 35 ' {daemon['packets']}")  # about paths
            job = self.send({}, {"BUSY_SECONDS": 12})
            self.assert_routes(job, [f"dlid={lid} pkey=0x8001 sl=0"], 2048, "cache")
            self.assertEqual(self.run_on(1, f"grep -c '^.. 35 ' {daemon['packets']}"), packets)

        with self.subTest("a stale route"):
            (self.flags / "move").touch()
            self.guests.wait_until(lambda: (self.flags / "moved").exists() or subnet.ended(), SECONDS)
            job = self.send({"DEAD_LID": lid}, {}, btl_openib_connect_timeout="60",
                            btl_openib_ib_service_level="3")
            self.assert_routes(job, [f"dlid={one} pkey=0x8001 sl=3" for one in (lid, NEW_LID)], 2048, "cache")

        with self.subTest("no cache: a killed daemon's table stays, and must not be believed"):
            self.run_on(1, f"kill -KILL {daemon['pid']} && test -f /run/sm_ll/table")
            job = self.send({}, {}, btl_openib_ib_service_level="5")
            self.assert_routes(job, [r"dlid=\d+ pkey=0x8001 sl=5"], 4096, "rdma_cm")

        with self.subTest("calls cross, and one callee is busy for long"):
            self.assertIn("fault withdrawn", self.delivered(crossed))

    def test_limited_members_are_named(self) -> None:
        self.fails(self.send({"PKEYS": "7fff"}, {"PKEYS": "7fff 8002"}),
                   r"rxe0:1 \(InfiniBand fd00::\S+, P_Keys 0x7fff \(limited\)\) does not reach guest2 "
                   r"\(InfiniBand \S+, P_Keys 0x8002 0x7fff \(limited\)\).*btl_openib_pkey")

    def test_a_network_namespace_is_named(self) -> None:
        alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
        variables = {"OMPI_MCA_btl": "self,openib", "OMPI_MCA_btl_base_verbose": "10",
                     "OMPI_MCA_ess_singleton_isolated": "1", "HWLOC_PLUGINS_PATH": "/run/tmp/none"}
        job = self.guests.start(1, [*alone, *as_infiniband(1, {}), "sm_ll-check"], variables)
        job.wait(SECONDS)
        self.assertIn("rxe0:1: InfiniBand connections cannot enter a network namespace", job.output())
