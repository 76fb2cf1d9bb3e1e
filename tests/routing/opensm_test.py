"""The plugin and sm_ll-route's tables in a real OpenSM, judged by what the simulated switches hold."""

import os
import re
import subprocess
import unittest
from pathlib import Path

from simulator import ALL_LINKS, Cable, Fabric, changes, fat_tree, parse_tables, shares, simulate

BUILD = Path(os.environ["SM_LL_BUILD"])


def command_tables(fabric: Fabric, *options: str, form: tuple[str, ...] = ()) -> str:
    return subprocess.run([BUILD / "bin/sm_ll-route", fabric.save("ibnetdiscover", *form), *options],
                          capture_output=True, text=True, check=True, timeout=60).stdout


class OpenSm(unittest.TestCase):
    def assert_flawless(self, fabric: Fabric) -> None:
        report = fabric.audit()
        self.assertTrue(report["passed"])
        self.assertEqual(report["unreachable_with_switches"]["pairs"], 0)
        self.assertEqual(report["credit_loop_with_switches"], [])

    def test_plugin_and_command_agree_on_an_untidy_tree(self) -> None:
        tree = fat_tree(4, half=4).damaged(0.05, seed=1)
        tree.hosts += [Cable("H0-0-0", 2, "L1-1", 30), Cable("storage", 1, "S2-1", 30),
                       Cable("admin", 1, "C1-0", 30)]
        with simulate(tree, BUILD) as fabric:
            compute = fabric.folder / "compute"
            with fabric.opensm("minhop", "-l", "1"):
                compute.write_text("".join(command_tables(fabric, "--host-order").splitlines(True)[:40]))
                unguided = parse_tables(command_tables(fabric))
            files = ("-a", str(fabric.roots), "-u", str(compute))
            with fabric.opensm("sm_ll", "-l", "1", *files) as manager:
                self.assertEqual(manager.engine_used(), "sm_ll")
                self.assert_flawless(fabric)
                self.assertEqual(changes(fabric.tables(), parse_tables(command_tables(fabric, *files))), 0)
                self.assertGreater(changes(fabric.tables(), unguided), 0)

    def test_opensm_loads_the_commands_tables(self) -> None:
        with simulate(fat_tree(4, half=4).damaged(0.05, seed=2), BUILD) as fabric:
            with fabric.opensm("minhop"):
                tables = command_tables(fabric)
                for form in [("-s",), ("-g",), ("-p",), ("-s", "-p")]:
                    self.assertEqual(command_tables(fabric, form=form), tables, form)
            (fabric.folder / "tables").write_text(tables)
            with fabric.opensm("file", "-U", "tables") as manager:
                self.assertEqual(manager.engine_used(), "file")
                self.assertEqual(changes(fabric.tables(), parse_tables(tables)), 0)

    def test_cables_come_and_go(self) -> None:
        tree = fat_tree(4, half=4)
        cables = tree.cables[5::41]
        with simulate(tree, BUILD) as fabric:
            fabric.set_cables(cables, up=False)
            with fabric.opensm("sm_ll") as manager:
                fabric.set_cables(cables, up=True)
                manager.sweep()
                self.assertEqual(set(shares(tree, fabric.audit(*ALL_LINKS), cables)), {1})
                restored = fabric.tables()
                manager.sweep()
                self.assertEqual(changes(restored, fabric.tables()), 0)

                fabric.set_cables([tree.hosts[9], tree.cables[70]], up=False)
                manager.sweep()
                self.assert_flawless(fabric)
                balanced = parse_tables(command_tables(fabric))
                self.assertGreater(changes(fabric.tables(), balanced), 0)
                manager.reroute()
                self.assertEqual(changes(fabric.tables(), balanced), 0)
                self.assertEqual(manager.engine_used(), "sm_ll")

    def test_aggregation_nodes_are_not_hosts(self) -> None:
        tree = fat_tree(4, half=4)
        tree.aggregation_nodes = [Cable(f"in-{name}", 1, name, 36) for name in tree.switches]
        with simulate(tree, BUILD) as fabric:
            with fabric.opensm("updn", "-a", str(fabric.roots)):
                report = fabric.audit()
                self.assertTrue(report["passed"])
                self.assertEqual(report["aggregation_nodes"], len(tree.switches))
            with fabric.opensm("sm_ll") as manager:
                self.assertIn(f" {len(tree.hosts)} host ports", manager.log.read_text())
                manager.reroute()
                self.assert_flawless(fabric)
                self.assertEqual(fabric.audit("--shift")["shift"]["worst"], 1)

    def test_the_leaf_where_routes_turn_goes_off_under_the_unicast_cache(self) -> None:
        tree = fat_tree(1, half=2)
        uplinks = [cable for cable in tree.cables if cable.lower == "L0-0"]
        with simulate(tree, BUILD) as fabric:
            fabric.env["SIM_HOST"] = "H0-3-0"
            with fabric.opensm("sm_ll", "--ucast_cache") as manager:
                fabric.set_cables(uplinks, up=False)
                manager.sweep()
                self.assert_flawless(fabric)
                fabric.set_cables(uplinks, up=True)
                manager.sweep()
                self.assert_flawless(fabric)
                self.assertEqual(fabric.audit()["idle_ports"], [])

    def test_a_switch_with_no_lid_is_routed_around(self) -> None:
        with simulate(fat_tree(1, half=3), BUILD) as fabric:
            fabric.env["LD_PRELOAD"] += " " + os.environ["BOOTING_PORT"]
            with fabric.opensm("sm_ll") as manager:
                lid = re.findall(r'"S0-1" base port 0 lid (\d+)', fabric.save("ibnetdiscover").read_text())[0]
                (fabric.folder / "booting").write_text(lid)
                manager.sweep(until="SWITCHES CONFIGURED FOR UNICAST")
                self.assertIn('sm_ll: left out for want of a LID: "S0-1"', manager.log.read_text())
                self.assert_flawless(fabric)
                self.assertEqual(fabric.audit()["switches"], 8)

                (fabric.folder / "booting").unlink()
                manager.sweep()
                self.assert_flawless(fabric)
                self.assertEqual(fabric.audit()["idle_ports"], [])
                self.assertNotIn("declined", manager.log.read_text())

    def test_multicast_reaches_all_members_without_a_credit_loop(self) -> None:
        tree = fat_tree(4, half=4).damaged(0.1, seed=3)
        with simulate(tree, BUILD) as fabric:
            with fabric.opensm("minhop"):
                hosts = [line.split()[0] for line in command_tables(fabric, "--host-order").splitlines()]
            group = ("MC Group 0xc000 : mgid=0xff12401bffff0000:0x00000000ffffffff "
                     "port_gid=0x0000000000000000:0x0000000000000000 qkey=0x00000b1b mlid=0xc000 mtu=0x84 "
                     "tclass=0x00 pkey=0xffff rate=0x82 pkt_life=0x00 sl_flow_hop=0x00000000 "
                     "scope_state=0x21 proxy_join=0x0\n")
            members = [f"mcm_port: port_gid=0xfe80000000000000:{host} scope_state=0x21 proxy_join=0x0\n"
                       for host in hosts]
            (fabric.folder / "members").write_text(group + "".join(members))
            with fabric.opensm("sm_ll", "-S", "members", "-D", "0x43") as manager:
                manager.sweep()
                self.assertEqual(manager.engine_used(), "sm_ll")
                agrees = fabric.ibdmchk_agrees("-a", "-M")
                verdict = (fabric.folder / "ibdmchk.txt").read_text()
                self.assertTrue(agrees, verdict)
                self.assertRegex(verdict, rf"Group:0xC000 has:\d+ switches and:{len(hosts)} HCAs")

    def test_declines_with_the_reason(self) -> None:
        with simulate(fat_tree(1, half=2), BUILD) as fabric:
            fabric.roots.write_text("0x1234\n")
            with fabric.opensm("sm_ll", "-a", str(fabric.roots)) as manager:
                self.assertEqual(manager.engine_used(), "minhop")
                self.assertIn(f"sm_ll: declined: {fabric.roots}: none of the 1 root GUIDs",
                              manager.log.read_text())
                self.assertTrue(fabric.audit()["passed"])


if __name__ == "__main__":
    unittest.main()
