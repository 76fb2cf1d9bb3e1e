"""The daemon against a real OpenSM on ibsim. Each class is one test of ctest's."""

import configparser
import os
import random
import re
import shlex
import signal
import socket
import struct
import subprocess
import time
import unittest
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from subnet import LOCAL_HOST, PATIENCE, Daemon, Fabric, Record, gid, guid, wait_for

GET_PATH = "01 35 "
GET_TABLE = "12 35 ::"
NO_PATH, USAGE, FAILURE = 1, 2, 3
QUIET_SECONDS = 1.5  # in which an idle daemon must send nothing
DEVICE_FATAL, CLIENT_REREGISTER = 8, 17  # of ibv_event_type
SEARCH_PERIOD, SILENCE_LIMIT, DOWN_AFTER = 5, 6, 30  # seconds
RESOLVE = 1


def request(verb: int, pkey: int, source: bytes, destination: bytes) -> bytes:
    return struct.pack("=IHH", 1, verb, pkey) + source + destination


def output_of(option: str) -> str:
    return subprocess.check_output([os.environ["SM_LL_PATHS"], option], text=True, timeout=PATIENCE)


class Scenario(unittest.TestCase):
    maxDiff = None

    def start(self, leaves: int, width: int, *sm_options: str, partitions: str = "") -> None:
        self.fabric = self.enterContext(Fabric(leaves, width))
        if partitions:
            (self.fabric.folder / "partitions").write_text(partitions)
            sm_options += ("-P", "partitions")
        self.fabric.start_sm(*sm_options)
        self.daemon = Daemon(self.fabric)
        self.daemon.be_patient()

    def assert_all_true(self, at_least: int) -> None:
        """Every cached record is saquery's."""
        records: list[Record] = self.daemon.json("list")
        self.assertGreaterEqual(len(records), at_least)
        with ThreadPoolExecutor(2) as pool:
            truth = list(pool.map(lambda record: self.fabric.saquery(record["dgid"]), records))
        self.assertEqual([(ours, real) for ours, real in zip(records, truth) if [ours] != real], [])

    def restart_sm(self, lids: dict[int, int], host: int = 0) -> None:
        self.daemon.be_patient(False)
        self.fabric.stop_sm()
        for changed, lid in lids.items():
            self.fabric.assign_lid(changed, lid)
        self.fabric.start_sm(host=host)
        self.daemon.be_patient()

    def connect(self) -> socket.socket:
        client = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        client.settimeout(PATIENCE)
        client.connect(str(self.daemon.directory / "socket"))
        return client

    def cached(self, host: int) -> list[Record]:
        return [record for record in self.daemon.json("list") if record["dgid"] == gid(host)]


class Changes(Scenario):
    def settle(self, what: str, **sign: int) -> None:
        """Waits for the daemon to hear of a change, and prints how long the refresh then takes."""
        wait_for(what, lambda: self.daemon.has_reached(sign))
        print(f"{what}: refreshed in {self.daemon.wait_until_settled():.2f} s", flush=True)

    def test_records_follow_a_fabric_of_648_hosts(self) -> None:
        self.start(36, 18)
        daemon = self.daemon.start(with_traps=True)
        daemon.run_ranks(1, range(648))
        self.assert_all_true(648)

        self.fabric.console('Unlink "H100"')
        self.settle("a host leaves", traps=1)
        self.assertEqual(self.cached(100), [])
        self.assertEqual(daemon.run("get", gid(100)).returncode, NO_PATH)

        # A restart with the same SM LID is announced to nobody. One report must mend the other record too.
        self.restart_sm({100: 1100, 200: 1200, 300: 1300})
        self.assertNotEqual(self.cached(300)[0]["dlid"], 1300)
        self.assertEqual(daemon.json("get", "--refresh", gid(200))["dlid"], 1200)
        self.settle("the SM restarts, and one rank reports", subscriptions=3)
        self.assertEqual(self.cached(300)[0]["dlid"], 1300)

        before = len(daemon.packets())
        self.fabric.console(f'Link "H100"[1] "L30"[{self.fabric.spare_port}]')
        self.settle("a host moves and gets a new LID", traps=2)
        self.assertEqual(self.cached(100)[0]["dlid"], 1100)
        self.assertEqual(daemon.packets()[before:], ["86 02 ", GET_PATH + gid(100)])
        self.assert_all_true(648)

        self.restart_sm({LOCAL_HOST: 1400, 400: 1500}, host=500)
        self.settle("a new SM changes the local LID", lid=1400)
        self.assertEqual({record["slid"] for record in daemon.json("list")}, {1400})
        self.assert_all_true(648)


class Load(Scenario):
    def test_many_ranks_cost_one_query_for_each_destination(self) -> None:
        self.start(36, 18)
        daemon = self.daemon.start()
        time.sleep(QUIET_SECONDS)
        self.assertEqual(daemon.packets(), ["02 03 "] * 2)  # the subscriptions

        wanted = range(100, 600)
        records = daemon.run_ranks(128, wanted)
        sent = daemon.packets()
        self.assertEqual(set(Counter(sent[2:]).values()), {1})
        self.assertLessEqual(set(sent[2:]), {GET_TABLE, *(GET_PATH + gid(host) for host in wanted)})
        print(f"128 ranks, 500 destinations, tables cut by the simulator: {len(sent) - 2} queries")
        self.assertEqual(daemon.run_ranks(128, wanted), records)
        time.sleep(QUIET_SECONDS)
        self.assertEqual(daemon.packets(), sent)

        # Again, with those records of the real SA's as one whole reply.
        self.fabric.detach(daemon.process)
        (daemon.tap / "table").write_bytes(records)
        (daemon.tap / "sent").unlink()
        self.assertEqual(daemon.start().run_ranks(128, wanted), records)
        sent = daemon.packets()[2:]
        print(f"the same with whole tables: {len(sent)} queries")
        self.assertEqual(sent.count(GET_TABLE), 1)
        self.assertEqual(sent[-1], GET_TABLE)
        self.assertLess(len(sent), 128)


class Paths(Scenario):
    def test_lmc(self) -> None:
        self.start(2, 4, "--lmc", "1")
        paths = self.daemon.start().json("get", "--all", gid(5))
        self.assertEqual(len({(path["slid"], path["dlid"]) for path in paths}), 2)  # ibsim cuts off two more
        self.assertEqual(paths, self.fabric.saquery(gid(5)))

    def test_partitions(self) -> None:
        self.start(2, 4, partitions=f"""
            Default=0x7fff : ALL=full ;
            Guest=0x10 : {guid(LOCAL_HOST):#x}=limited, {guid(2):#x}=full, {guid(3):#x}=limited ;
            Owner=0x20 : {guid(LOCAL_HOST):#x}=full, {guid(3):#x}=limited ;
            Other=0x30 : {guid(2):#x}=full, {guid(3):#x}=full ;""")
        daemon = self.daemon.start()
        for host, own, spellings in [(2, "0x0010", ["0x8010", "10"]), (3, "0x8020", ["0x0020", "0x8020"])]:
            for pkey in spellings:
                self.assertEqual([daemon.json("get", "--pkey", pkey, gid(host))],
                                 self.fabric.saquery(gid(host), "--pkey", own))
        self.assertEqual(daemon.port()["path_queries"], 2)
        self.assertEqual(daemon.json("get", gid(2))["pkey"], "0xffff")
        for host, pkey in [(3, "0x10"), (3, "0x8010"), (2, "0x8020"), (2, "0x8030")]:
            self.assertEqual(daemon.run("get", "--pkey", pkey, gid(host)).returncode, NO_PATH)
        self.assertEqual(len(daemon.json("list")), 3)

    def test_a_burst_in_a_partition_logs_no_error_in_opensm(self) -> None:
        members = range(LOCAL_HOST, 50)
        rule = ", ".join(f"{guid(host):#x}=full" for host in members)
        self.start(8, 8, partitions=f"Default=0x7fff : ALL=full ;\nJob=0x10 : {rule} ;\n")
        self.daemon.start()
        source = socket.inet_pton(socket.AF_INET6, gid(LOCAL_HOST))
        client = self.connect()
        for host in members:
            client.send(request(RESOLVE, 0x8010, source, socket.inet_pton(socket.AF_INET6, gid(host))))
        wait_for("the requests", lambda: self.daemon.port()["requests"] == len(members))
        self.daemon.wait_until_settled()
        self.assertEqual(len(self.daemon.json("list")), len(members))
        self.assertEqual(re.findall(r"ERR 1F.*", self.fabric.log("opensm")), [])

    def test_a_restart_that_the_kernel_announces(self) -> None:
        self.start(2, 4)
        os.mkfifo(self.daemon.tap / "events")
        self.daemon.start().json("get", gid(5))
        self.restart_sm({5: 100})
        (self.daemon.tap / "events").write_bytes(bytes([CLIENT_REREGISTER]))
        wait_for("the refresh", lambda: self.daemon.has_reached({"full_refreshes": 1}))
        self.daemon.wait_until_settled()
        self.assertEqual(self.cached(5)[0]["dlid"], 100)


class Ports(Scenario):
    def setUp(self) -> None:
        self.start(2, 4)

    def assert_served(self, host: int) -> None:
        self.assertEqual([self.daemon.json("get", gid(host))], self.fabric.saquery(gid(host)))

    def test_one_that_requires_a_grh(self) -> None:
        os.mkfifo(self.daemon.tap / "events")
        (self.daemon.tap / "grh").touch()
        self.daemon.start()
        self.assert_served(5)

    def test_one_that_cannot_be_opened_leaves_the_others_served(self) -> None:
        (self.daemon.tap / "devices").write_text("broken0 ibsim0")
        self.daemon.start().skip(SEARCH_PERIOD)
        self.assert_served(5)
        self.assertEqual(self.fabric.log("daemon").count("cannot open broken0:1"), 1)

    def test_one_that_fails_is_withdrawn_and_comes_back(self) -> None:
        os.mkfifo(self.daemon.tap / "events")
        self.daemon.start()
        self.assert_served(5)
        (self.daemon.tap / "devices").write_text("")
        (self.daemon.tap / "events").write_bytes(bytes([DEVICE_FATAL]))
        self.daemon.wait_for_log("ibsim0 has failed")
        self.assertEqual(self.daemon.json("list"), [])
        (self.daemon.tap / "devices").unlink()
        self.daemon.skip(SEARCH_PERIOD)
        self.assert_served(5)

    def test_the_unit_starts_before_the_adapter_and_serves_it_later(self) -> None:
        unit = configparser.ConfigParser(strict=False)
        unit.read(Path(__file__).parents[2] / "paths/sm_ll-paths.service.in")
        self.assertEqual([key for key in unit["Unit"] if key.startswith("condition")], [])
        (self.daemon.tap / "devices").write_text("")
        self.daemon.launch(*shlex.split(unit["Service"]["ExecStart"])[1:], sign="no InfiniBand port")
        self.assertIn("no port to serve", self.daemon.run("get", gid(5)).stderr)
        (self.daemon.tap / "devices").unlink()
        self.daemon.skip(SEARCH_PERIOD)
        self.daemon.run_ranks(1, [5])
        self.assertEqual(self.cached(5), self.fabric.saquery(gid(5)))

    def test_with_none_to_serve_it_ends_unless_told_to_wait(self) -> None:
        for devices, cause in [("", "has no InfiniBand port"), ("broken0", "cannot open broken0:1")]:
            (self.daemon.tap / "devices").write_text(devices)
            self.daemon.launch("serve", sign=cause)
            self.assertEqual(self.daemon.process.wait(PATIENCE), FAILURE)


class Faults(Scenario):
    def setUp(self) -> None:
        self.start(2, 4)
        self.daemon.start()

    def test_a_busy_then_silent_sa_is_not_no_path(self) -> None:
        known = self.daemon.json("get", gid(2))
        (self.daemon.tap / "busy").touch()
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(self.daemon.run, "get", gid(3))
            wait_for("a second try", lambda: self.daemon.port()["busy_replies"] >= 2)
            (self.daemon.tap / "busy").rename(self.daemon.tap / "silent")
            self.assertEqual(self.daemon.json("get", gid(2)), known)
            self.daemon.skip(DOWN_AFTER)
            self.assertEqual(result.result().returncode, FAILURE)
        self.daemon.wait_for_log("has been silent or busy for 30 s")
        (self.daemon.tap / "silent").unlink()
        self.daemon.skip(DOWN_AFTER)  # past the pause before the next try
        self.assertEqual([self.daemon.json("get", gid(3))], self.fabric.saquery(gid(3)))

    def test_a_rank_outwaits_a_slow_sa(self) -> None:
        assert self.fabric.sm
        self.fabric.sm.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(self.daemon.json, "get", gid(3))
            wait_for("the query", lambda: self.daemon.port()["path_queries"])
            time.sleep(SILENCE_LIMIT + 1.5)
            self.fabric.sm.send_signal(signal.SIGCONT)
            self.assertEqual([result.result()], self.fabric.saquery(gid(3)))

    def test_malformed_requests_end_only_their_connection(self) -> None:
        noise = random.Random(1)
        for length in [*range(0, 100), 4096, 65536]:
            with self.connect() as client:
                client.send(noise.randbytes(length))
                self.assertEqual(client.recv(100), b"")
        self.daemon.json("get", gid(2))

    def test_endless_requests_neither_grow_it_nor_flood_the_sa(self) -> None:
        def resident_kib() -> int:
            status = Path(f"/proc/{self.daemon.process.pid}/status").read_text()
            return int(re.findall(r"RssAnon:\s+(\d+)", status)[0])

        source = socket.inet_pton(socket.AF_INET6, gid(LOCAL_HOST))
        before, start = resident_kib(), time.monotonic()
        # In batches: the simulator's shim takes every descriptor from 1,024 up for one of its own.
        for done in range(500, 2001, 500):
            for connection in range(done - 500, done):
                with self.connect() as client:
                    for number in range(64):
                        nowhere = source[:8] + struct.pack(">II", connection + 1, number)
                        client.send(request(RESOLVE + number % 2, 0xFFFF, source, nowhere))
            wait_for("the last request", lambda: self.daemon.port()["requests"] == 32 * done)
        self.assertLess(resident_kib() - before, 16 * 1024)
        self.assertLess(len(self.daemon.packets()), 50 + 5 * (time.monotonic() - start))

    def test_killed_stopped_and_started_twice(self) -> None:
        daemon = self.daemon
        record = daemon.json("get", gid(2))
        second = subprocess.run([os.environ["SM_LL_PATHS"], "serve", "--dir", str(daemon.directory)],
                                env=self.fabric.on_host(3), cwd=self.fabric.folder, capture_output=True,
                                text=True, timeout=PATIENCE, check=False)
        self.assertIn("another daemon serves", second.stderr)
        self.assertEqual(daemon.json("list"), [record])

        self.fabric.detach(daemon.process)
        for command in (["get", gid(2)], ["list"], ["stats"]):
            result = daemon.run(*command)
            self.assertEqual((result.returncode, result.stdout), (FAILURE, ""))
            self.assertIn("no daemon serves", result.stderr)

        self.assertEqual(daemon.start().json("get", gid(2)), record)
        daemon.process.send_signal(signal.SIGTERM)
        self.assertEqual(daemon.process.wait(PATIENCE), 0)
        self.assertEqual(os.listdir(daemon.directory), ["lock"])
        self.assertEqual(daemon.packets()[-2:], ["02 03 "] * 2)

    def test_what_operators_type(self) -> None:
        self.assertRegex(output_of("--version"), r"\d+\.\d+\.\d+\n")
        self.assertIn("Print the path to one port", output_of("--help"))
        record = self.daemon.json("get", gid(2))
        line = self.daemon.run("get", gid(2)).stdout
        self.assertRegex(line, rf"^dlid={record['dlid']} sl=0 mtu=2048 .*\n$")
        self.assertEqual(self.daemon.run("list").stdout, line)
        for spelling in ("FE80:0000:0000:0000:0002:C903:0000:0021", f" {gid(2)}\r\n", f"{guid(2):#x}",
                         f"{guid(2):016x}", f"0xfe80{guid(2):028x}"):
            self.assertEqual(self.daemon.run("get", spelling).stdout, line)
        self.assertIn("outside the local subnet", self.daemon.run("get", "fd00::1").stderr)
        for wrong in (["12"], [""], ["fe80::1::2"],
                      [gid(2), "--pkey", "0x8000"], [gid(2), "--source", gid(3)]):
            result = self.daemon.run("get", *wrong)
            self.assertEqual(result.returncode, USAGE)
            self.assertIn(wrong[-1], result.stderr)


if __name__ == "__main__":
    unittest.main()
