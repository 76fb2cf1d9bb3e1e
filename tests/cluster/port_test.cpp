// Choices that need more hardware than the guests have, and the pool's sharing rule.
#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <set>

#include "btl_openib/buffers.hpp"
#include "btl_openib/handshake.hpp"
#include "btl_openib/verbs.hpp"

namespace sm_ll::openib {
namespace {

Gid gid(const char* text) {
  in6_addr address{};
  EXPECT_EQ(inet_pton(AF_INET6, text, &address), 1);
  return Gid::from(address);
}

PortAddress address_of(bool infiniband, std::initializer_list<const char*> gids) {
  PortAddress address;
  address.infiniband = infiniband;
  for (const char* text : gids) address.slots[address.gid_count++] = gid(text);
  return address;
}

Port port(const char* device, unsigned gigabits, int near, const char* address = "fe80::1") {
  return {nullptr, device, 1, gigabits * 1000, near, 0, 0, address_of(address[0] == 'f', {address})};
}

TEST(PortList, NamesDevicesOrPortsHoweverTheyAreTyped) {
  const PortList list(" mlx5_0, \"mlx5_1:2\",mlx5_3:1\r");
  EXPECT_TRUE(list.contains(port("mlx5_0", 1, 0)));
  EXPECT_FALSE(list.contains(port("mlx5_1", 1, 0)));
  EXPECT_TRUE(list.contains(port("mlx5_3", 1, 0)));
  EXPECT_FALSE(list.contains(port("mlx5_01", 1, 0)));
  EXPECT_TRUE(PortList(" , ").empty());
}

TEST(BestPort, IsTheNearestOfTheFastestFabric) {
  const auto best = [](const Port& one, const Port& other) {
    return best_port(std::array{one, other}).device;
  };
  EXPECT_EQ(best(port("far", 200, 0), port("near", 200, 2)), "near");
  EXPECT_EQ(best(port("fast", 200, 0), port("slow", 25, 2)), "fast");
  EXPECT_EQ(best(port("roce", 400, 2, "::ffff:10.0.0.1"), port("infiniband", 100, 0)), "infiniband");
  EXPECT_EQ(best(port("second", 200, 2, "fe80:0:0:2::1"), port("first", 200, 0, "fe80:0:0:1::1")), "first");
  EXPECT_EQ(best(port("b", 200, 1), port("a", 200, 1)), "a");
}

TEST(Nearness, FallsFromNumaNodeToPackageToMachine) {
  hwloc_topology_t loaded = nullptr;
  hwloc_topology_init(&loaded);
  const Owned<hwloc_topology, hwloc_topology_destroy> topology(loaded);
  hwloc_topology_set_synthetic(loaded, "package:2 numa:4 core:32 pu:1");
  ASSERT_EQ(hwloc_topology_load(loaded), 0);
  const auto from_core_40 = [&](unsigned numa) {
    return nearness(loaded, hwloc_get_obj_by_type(loaded, HWLOC_OBJ_CORE, 40)->cpuset,
                    hwloc_get_obj_by_type(loaded, HWLOC_OBJ_NUMANODE, numa)->cpuset);
  };
  EXPECT_GT(from_core_40(1), from_core_40(0));
  EXPECT_EQ(from_core_40(0), from_core_40(3));
  EXPECT_GT(from_core_40(3), from_core_40(4));
}

TEST(ChooseGids, FindsTheCommonNetworkWhateverTheOrder) {
  const PortAddress ours = address_of(false, {"::ffff:192.168.0.1", "::ffff:10.1.0.1", "fd00::1", "fe80::1"});
  const auto source_for = [&](std::initializer_list<const char*> theirs) {
    return choose_gids(ours, address_of(false, theirs)).value().source;
  };
  EXPECT_EQ(source_for({"fd00::2", "::ffff:172.16.0.2", "::ffff:10.1.0.2"}), gid("::ffff:10.1.0.1"));
  EXPECT_EQ(source_for({"fe80::2", "fd00::2"}), gid("fd00::1"));
  EXPECT_EQ(source_for({"fe80::2"}), gid("fe80::1"));
  EXPECT_FALSE(choose_gids(ours, address_of(true, {"fe80::2"})));
  EXPECT_TRUE(choose_gids(address_of(true, {"fe80::1"}), address_of(true, {"fe80::2"})));
  EXPECT_FALSE(choose_gids(address_of(true, {"fe80::1"}), address_of(true, {"fe80:0:0:1::2"})));
}

TEST(SocketAddress, IsNativeOnInfiniBand) {
  Port infiniband = port("mlx5_0", 200, 0);
  infiniband.address.pkey = 0x8001;
  const sockaddr_ib peer = socket_address(infiniband, gid("fe80::2"), htons(0x1234)).infiniband;
  EXPECT_EQ(peer.sib_family, AF_IB);
  EXPECT_EQ(ntohs(peer.sib_pkey), 0x8001);
  EXPECT_EQ(Gid::from(peer.sib_addr), gid("fe80::2"));
  EXPECT_EQ(be64toh(peer.sib_sid), 0x01061234U);
  // The kernel picks a free service only where the mask leaves it open.
  EXPECT_EQ(be64toh(socket_address(infiniband, gid("fe80::1"), 0).infiniband.sib_sid_mask),
            ~uint64_t{0xffff});
}

TEST(Buffers, FitTheLockedMemoryLimit) {
  EXPECT_EQ(affordable_bytes(4 << 20, SIZE_MAX), 4U << 20);
  EXPECT_EQ(affordable_bytes(4 << 20, 1 << 20), 512U << 10);
  EXPECT_EQ(affordable_bytes(4 << 20, 64 << 10), 64U << 10);
}

TEST(Buffers, TenStalledPeersLeaveSomeForOthers) {
  Buffers buffers(4 << 20);
  for (const size_t bytes : {kSmallMessage, kLargestMessage}) {
    std::set<std::byte*> taken;
    for (int peer = 0; peer < 10; ++peer) {
      Share stalled{};
      while (std::byte* buffer = buffers.take(bytes, stalled)) {
        EXPECT_GE(buffer, buffers.receive_buffer(buffers.receive_count()));
        EXPECT_LE(buffer + bytes, buffers.memory().data() + buffers.memory().size());
        EXPECT_TRUE(taken.insert(buffer).second);
      }
    }
    Share share{};
    std::byte* buffer = buffers.take(bytes, share);
    ASSERT_NE(buffer, nullptr);
    buffers.give_back(buffer, share);
    EXPECT_EQ(share, Share{});
  }
}

}  // namespace
}  // namespace sm_ll::openib
