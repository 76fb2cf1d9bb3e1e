"""The jobs that test openib, all on one boot of the guests. CMakeLists.txt shows how to run them."""

import os
import re
import time
import unittest

import bed
import compare_with_ucx
import long_runs  # noqa: F401
from jobs import PROGRAMS, SECONDS, OnGuests, by_guest, by_rank, preloaded, tests

if "UMAD2SIM" in os.environ:
    from infiniband import InfiniBand  # noqa: F401

HAS_NODE_PARTS = os.environ["BTLS"].startswith("sm_ll")
MESSAGES = "Sizes.OddAlignments:Sizes.ManyOfMixed*:Matching.AnySource*:Backlog.ManySends*"
ONE_MESSAGE = f"{PROGRAMS}/cluster/one_message"
# Without CAP_IPC_LOCK, root is bound by the locked-memory limit like anyone else.
UNPRIVILEGED = ["setpriv", "--bounding-set=-ipc_lock"]


def with_limit(limit: str) -> list[str]:
    return ["prlimit", f"--memlock={limit}", *UNPRIVILEGED]


class Scenarios(OnGuests):
    @classmethod
    def setUpClass(cls) -> None:
        super().setUpClass()
        # The address that the guests share comes at another index of each GID table.
        cls.run_on(2, "ip address flush dev eth1 scope global && ip address add 192.168.7.2/24 dev eth1 && "
                      "ip address add 10.1.0.2/24 dev eth1")

    def start_traffic(self, **parameters: str) -> bed.Job:
        job = self.start("-np", "4", *tests("Faults.TrafficUntilToldToStop"), **parameters)
        self.guests.wait_until(lambda: (self.flags / "busy").exists() or job.ended(), SECONDS)
        self.assertFalse(job.ended(), job.output())
        self.addCleanup(self.guests.set_link, True)
        return job

    def test_only_pairs_that_talk_connect_once_even_outside_mpi(self) -> None:
        program = f"{PROGRAMS}/cluster/first_contact"
        job = self.start("-np", "6", program, str(self.flags), btl_base_verbose="10")
        self.assertEqual(job.wait(SECONDS), 0, job.output())
        ends = re.findall(r"rank (\d) connected to rank (\d)", job.output())
        self.assertEqual(sorted(map("".join, ends)), "03 05 14 23 30 32 41 50".split())

    @unittest.skipUnless(HAS_NODE_PARTS, "the node's components are not built")
    def test_suites_with_the_lane(self) -> None:
        names = f"{MESSAGES}:Collectives.Plain:Windows.Fence:Windows.Accumulates*"
        self.passes(self.start("-np", "4", *tests(names, "btl_openib_atomics", "lane_messages")))

    def test_suites_without_the_lane(self) -> None:
        names = f"{MESSAGES}:Collectives.Plain:Windows.FetchAndAdd:Threads.KeepTheirOrder*"
        self.passes(self.start("-np", "4", *tests(names, "btl_openib_rdma_bytes", "btl_openib_atomics"),
                               "--zero=lane_messages", "--thread-multiple", pml_sm_ll_enable="0"))

    def test_between_nodes_with_stock_parameters(self) -> None:
        # This file takes the place of Debian's, so osc/ucx loads UCX after openib has started.
        (self.flags / "parameters").write_text("btl_openib_cpc_include = rdmacm\n")
        job = self.start("-np", "4", *tests("Fabric.*:Pinning.*:Paused.*:DynamicWindows.*:WindowReach.*"),
                         btl_openib_if_include="mlx5_0,rxe0:1", btl_openib_allow_ib="true",
                         btl_openib_receive_queues="S,65536,256", btl_openib_eager_limit="32768",
                         mca_base_param_files=str(self.flags / "parameters"), btl_openib_ib_timeout="20")
        self.assertRegex(self.output_of(job), r"\Asm_ll on guest1: openib: .* no effect here: "
                         r"btl_openib_cpc_include, btl_openib_eager_limit, btl_openib_receive_queues.\n\Z")

    def test_two_queue_pairs_for_each_of_eight_ranks(self) -> None:
        program = tests("RandomTraffic.*:FewQueuePairs.*", "btl_openib_closed_connections")
        self.passes(self.start("-np", "8", *program, btl_openib_max_queue_pairs="2"))

    def test_small_messages_take_no_allocation_and_no_lock(self) -> None:
        output = self.output_of(self.start("-np", "2", f"{PROGRAMS}/cluster/small_path"))
        self.assertRegex(output, r"connecting: [1-9]\d* allocations, [1-9]\d* locks\n"
                                 r"connected: 0 allocations, 0 locks\n")

    def test_passing_faults_only_delay(self) -> None:
        # The caller hears "unreachable", then "rejected". The GID's index is that of the IPv4 address.
        ranks = by_guest([*preloaded({"FAULTS": "unreachable"}), "OMPI_MCA_btl_openib_gid_index=1"],
                         preloaded({"FAULTS": "reject withdrawn"}))
        output = self.output_of(self.start("-np", "2", *ranks, ONE_MESSAGE, btl_base_verbose="10",
                                           btl_openib_traffic_class="104"))
        faults = re.findall(r"preload: fault (\w+)", output)
        self.assertCountEqual(faults, ["unreachable", "reject", "withdrawn"])
        self.assertEqual(re.findall(r"traffic_class=(\d+)", output), ["104", "104"], output)

    def test_ports_that_do_not_reach_are_left_to_tcp(self) -> None:
        self.addCleanup(self.run_on, 2, "ip address add 10.1.0.2/24 dev eth1")
        self.addCleanup(self.run_on, 2, "ip address add 192.168.7.2/24 dev eth1")
        # The second guest is left first with an address in another network, then with none.
        for change in ("del 10.1.0.2/24 dev eth1", "flush dev eth1 scope global"):
            self.run_on(2, f"ip address {change}")
            job = self.start("-np", "2", ONE_MESSAGE, btl=os.environ["BTLS"] + ",tcp",
                             btl_tcp_if_include="eth0")
            self.assertEqual(self.output_of(job), "rank 1 has received the right data\n")

    def test_ports_that_cannot_be_opened_are_left_to_tcp_without_a_throw(self) -> None:
        calls = ["ibv_alloc_pd", "ibv_create_comp_channel", "rdma_listen"]
        ranks = by_rank([*preloaded({}), "OMPI_MCA_rcache=^grdma"],
                        *(preloaded({"FAULTS": call}) for call in calls))
        output = self.output_of(self.start("-np", "4", *ranks, ONE_MESSAGE, btl=os.environ["BTLS"] + ",tcp",
                                           btl_tcp_if_include="eth0", btl_base_verbose="10"))
        self.assertIn("rank 1 has received the right data", output)
        causes = re.findall(r"no usable RDMA port. rxe0:1: .*?(\w+)(?:\) is missing|: Operation not)", output)
        self.assertCountEqual(causes, ["grdma", *calls], output)

    def test_heap_shrinks_while_ucx_is_loaded(self) -> None:
        # The first test pins pages of the heap and frees them. The second gets new ones in their place.
        program = tests("Sizes.OddAlignments:Sizes.ManyOfMixed*", "btl_openib_rdma_bytes")
        self.passes(self.start("-np", "4", "-x", "LD_PRELOAD=libucs.so.0", *program))

    def test_windows_on_three_uneven_nodes(self) -> None:
        self.passes(self.start("-np", "4", "--host", "guest1:2,guest2,guest3",
                               *tests("Windows.Fence", "btl_openib_atomics")))

    def test_site_check(self) -> None:
        output = self.output_of(self.start("-np", "2", *preloaded({"SHOW_PINS": 1}), "sm_ll-check"))
        self.assertRegex(output, r"passed on 2 ranks. RDMA moved 8\d{6} bytes directly and 0 through")
        # Only messages' buffers are pinned with relaxed ordering.
        self.assertEqual(set(re.findall(r"preload: pins (.*)", output)), {"local relaxed", "window strict"})

    def test_outage_and_stranger(self) -> None:
        job = self.start_traffic()
        ids = self.run_on(2, "rdma resource show cm_id")
        listener = re.search(r"state LISTEN .*src-addr \S+:(\d+)", ids)
        assert listener, ids
        answer = self.run_on(1, f"! rping -c -C 1 -a 10.1.0.2 -p {listener[1]}")
        self.assertIn("RDMA_CM_EVENT_REJECTED, error 28", answer)  # by the listener, not for lack of one
        self.guests.set_link(False)
        time.sleep(2)
        self.guests.set_link(True)
        (self.flags / "stop").touch()
        self.passes(job)

    def test_lost_link(self) -> None:
        job = self.start_traffic(btl_openib_ib_timeout="16")
        self.guests.set_link(False)
        self.fails(job, r"on guest(\d) .* has lost rank \d on guest(?!\1).*retry counter exceeded")

    def test_killed_peer(self) -> None:
        # A shell outlives the rank, or the launcher might end the job before openib has noticed.
        outliving = ["sh", "-c", f'"$@"; exec sleep {SECONDS}', "sh"]
        job = self.start("-np", "4", *by_guest([], outliving), *tests("Faults.LastRankIsKilled"))
        self.fails(job, r"on guest1 .* has lost rank 3 on guest2")

    def test_low_locked_memory_limit(self) -> None:
        # The first guest's ranks can raise their limit. The second's must copy.
        limits = by_guest(with_limit("65536:unlimited"), with_limit("65536"))
        program = tests("Fabric.*", "btl_openib_copied_rdma_bytes")
        self.passes(self.start("-np", "4", *limits, *program))

    def test_too_little_locked_memory(self) -> None:
        job = self.start("-np", "2", *with_limit("40960"), *tests("Pairs.*"))
        self.fails(job, r"ibv_reg_mr.*limit \(ulimit -l\) is 40 KiB.*needs at least 64 KiB")

    def test_queue_pairs_run_out(self) -> None:
        # Two protection domains, a memory region, and the four shared queues with their channel.
        self.run_on(2, "mount -t cgroup2 none /sys/fs/cgroup  && cd /sys/fs/cgroup && "
                       "echo +rdma >cgroup.subtree_control && mkdir few && "
                       "echo rxe0 hca_object=7 >few/rdma.max")
        confined = ["sh", "-c", 'echo $$ >/sys/fs/cgroup/few/cgroup.procs && exec "$@"', "sh"]
        job = self.start("-np", "2", *by_guest([], confined), *tests("Pairs.*"),
                         btl_openib_connect_timeout="30")
        self.fails(job, r"guest2 .* cannot connect to rank 0 on guest1: rdma_create_qp.*out of queue pairs")

    def test_no_port_left(self) -> None:
        job = self.start("-np", "4", "--map-by", "node", ONE_MESSAGE, btl_openib_if_exclude="rxe0")
        self.fails(job, r"no usable RDMA port. rxe0:1: in btl_openib_if_exclude")

    def test_costs_no_more_than_ucx(self) -> None:
        ours, theirs = (compare_with_ucx.costs(self.guests, transport, f"{PROGRAMS}/cluster/fabric_costs")
                        for transport in (compare_with_ucx.OPENIB, compare_with_ucx.UCX))
        counts = [name for name in theirs if not name.startswith("start-up")]
        self.assertEqual(len(counts), 9)
        for name in counts:
            self.assertTrue(0 < ours[name] <= theirs[name], f"{name}: {ours[name]} against {theirs[name]}")


if __name__ == "__main__":
    with bed.running(cached=True) as guests:
        os.environ[bed.BED_VARIABLE] = str(guests.folder)
        unittest.main(verbosity=2)
