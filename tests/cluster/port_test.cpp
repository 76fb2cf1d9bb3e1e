// Choices that need more hardware than the guests have, and the pool's sharing rule.
#include <arpa/inet.h>
#include <gtest/gtest.h>

#include <set>

#include "btl_openib/buffers.hpp"
#include "btl_openib/handshake.hpp"
#include "btl_openib/limits.hpp"
#include "btl_openib/route.hpp"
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
  return {.device = device,
          .megabits = gigabits * 1000,
          .rated_megabits = gigabits * 1000,
          .nearness = near,
          .address = address_of(address[0] == 'f', {address})};
}

TEST(PortList, NamesDevicesOrPortsHoweverTheyAreTyped) {
  const PortList list(" mlx5_0, \"mlx5_1:2\",mlx5_3:1\r");
  EXPECT_TRUE(list.contains(port("mlx5_0", 1, 0)));
  EXPECT_FALSE(list.contains(port("mlx5_1", 1, 0)));
  EXPECT_TRUE(list.contains(port("mlx5_3", 1, 0)));
  EXPECT_FALSE(list.contains(port("mlx5_01", 1, 0)));
  EXPECT_TRUE(PortList(" , ").empty());
}

std::string choice(const std::vector<Port>& ports, unsigned local_rank = 0, bool joined = true) {
  return choose_port(ports, local_rank, [&](const Port&, const Port&) { return joined; }).device;
}

TEST(ChoosePort, TakesTheNearestOfTheFastestFabric) {
  EXPECT_EQ(choice({port("far", 200, 0), port("near", 200, 2)}), "near");
  EXPECT_EQ(choice({port("b", 200, 0), port("a", 25, 2)}), "b");
  EXPECT_EQ(choice({port("a", 400, 2, "::ffff:10.0.0.1"), port("infiniband", 100, 0)}), "infiniband");
  EXPECT_EQ(choice({port("a", 200, 2, "fe80:0:0:2::1"), port("first", 200, 0, "fe80:0:0:1::1")}), "first");
}

TEST(ChoosePort, KeepsANodesRanksOnOneOfTwoFabricsWithTheSamePrefix) {
  for (const unsigned rank : {0U, 1U}) {
    EXPECT_EQ(choice({port("a", 200, 0), port("b", 200, 2)}, rank, false), "a");
    EXPECT_EQ(choice({port("a", 200, 1), port("b", 200, 1)}, rank, false), "a");
  }
}

TEST(ChoosePort, LeavesADegradedLinkOnlyForTheSameFabric) {
  std::vector ports{port("a", 200, 0), port("b", 200, 0)};
  ports[0].megabits /= 4;
  EXPECT_EQ(choice(ports, 0, false), "a");
  EXPECT_EQ(choice(ports, 0, true), "b");
}

TEST(ChoosePort, SpreadsRanksOverEqualRailsHoweverTheyAreMapped) {
  const std::vector ports{port("a", 200, 1), port("b", 200, 1), port("far", 200, 0)};
  for (const unsigned stride : {1U, 2U, 8U}) {
    std::multiset<std::string> taken;
    for (unsigned rank = 0; rank < 128; rank += stride) taken.insert(choice(ports, rank));
    EXPECT_EQ(taken.count("a"), 64 / stride);
    EXPECT_EQ(taken.count("b"), 64 / stride);
  }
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

std::optional<paths::PathKey> path_between(const PortAddress& ours, const PortAddress& theirs) {
  return choose_path({.address = ours}, theirs,
                     [](uint32_t, const Gid&, const Gid& to) { return to != gid("::ffff:10.1.0.99"); });
}

TEST(ChoosePath, FindsTheCommonNetworkWhateverTheOrder) {
  const PortAddress ours = address_of(false, {"::ffff:192.168.0.1", "::ffff:10.1.0.1", "fd00::1"});
  const auto source_for = [&](std::initializer_list<const char*> theirs) {
    return path_between(ours, address_of(false, theirs)).value().source;
  };
  EXPECT_EQ(source_for({"fd00::2", "::ffff:172.16.0.2", "::ffff:10.1.0.2"}), gid("::ffff:10.1.0.1"));
  EXPECT_EQ(source_for({"::ffff:10.1.0.99", "fd00::2"}), gid("fd00::1"));  // The first has no route.
  EXPECT_FALSE(path_between(ours, address_of(true, {"fe80::2"})));
  EXPECT_TRUE(path_between(address_of(true, {"fe80::1"}), address_of(true, {"fe80::2"})));
  EXPECT_FALSE(path_between(address_of(true, {"fe80::1"}), address_of(true, {"fe80:0:0:1::2"})));
}

TEST(ChoosePath, TakesACommonPartitionWithAFullMember) {
  using Table = decltype(PortAddress::pkeys);
  const auto pkey = [](Table ours, Table theirs) {
    return path_between({{}, 1, true, ours}, {{}, 1, true, theirs}).value_or(paths::PathKey{.pkey = 0}).pkey;
  };
  EXPECT_EQ(pkey({0x8001, 0x7fff}, {0x8001, 0x7fff}), 0x8001);
  EXPECT_EQ(pkey({0x8002, 0x8001}, {0x8003, 0x8001}), 0x8001);
  EXPECT_EQ(pkey({0x7fff}, {0xffff}), 0x7fff);
  EXPECT_EQ(pkey({0x8001, 0x7fff}, {0x8002, 0x7fff}), 0);
}

TEST(SocketAddress, IsNativeOnInfiniBand) {
  const Port infiniband = port("mlx5_0", 200, 0);
  const sockaddr_ib peer = socket_address(infiniband, gid("fe80::2"), 0x8001, htons(0x1234)).infiniband;
  EXPECT_EQ(peer.sib_family, AF_IB);
  EXPECT_EQ(ntohs(peer.sib_pkey), 0x8001);
  EXPECT_EQ(Gid::from(peer.sib_addr), gid("fe80::2"));
  EXPECT_EQ(be64toh(peer.sib_sid), 0x01061234U);
  // The kernel picks a free service only where the mask leaves it open.
  EXPECT_EQ(be64toh(socket_address(infiniband, gid("fe80::1"), 0x8001, 0).infiniband.sib_sid_mask),
            ~uint64_t{0xffff});
}

TEST(Buffers, FitTheLockedMemoryLimit) {
  EXPECT_EQ(affordable_bytes(4 << 20, SIZE_MAX), 4U << 20);
  EXPECT_EQ(affordable_bytes(4 << 20, 1 << 20), 512U << 10);
  EXPECT_EQ(affordable_bytes(4 << 20, 64 << 10), 64U << 10);
}

TEST(Buffers, ComeInTwoSizes) {
  const Buffers buffers(4 << 20);
  EXPECT_EQ(buffers.small_receives().count, 964U);
  EXPECT_EQ(buffers.large_receives().count, 128U);
  Buffers fewest(kMinBufferBytes);
  Share share{};
  EXPECT_EQ(fewest.large_receives().count, 2U);
  EXPECT_NE(fewest.take(kMaxSmallMessage, share), nullptr);
  EXPECT_NE(fewest.take(kMaxMessage, share), nullptr);
}

TEST(QueuePairs, ANodesRanksShareThreeQuartersOfTheDevices) {
  EXPECT_EQ(share_of_queue_pairs(131'072, 128), 768U);
  EXPECT_EQ(share_of_queue_pairs(100, 128), kMinQueuePairs);
}

TEST(Route, KeepsAllButWhatIsWishedOrInAnotherPartition) {
  const paths::PathRecord record{
      .dlid_be = htobe16(9), .traffic_class = 2, .pkey_be = 0xffff, .qos_and_sl_be = htobe16(0x71)};
  EXPECT_EQ(amended(record, 0x7fff, {}), record);
  const paths::PathRecord ours = amended(record, 0x8001, {5, 104});
  EXPECT_EQ(std::tuple(ours.dlid(), ours.pkey(), ours.qos_class(), ours.sl(), ours.traffic_class),
            std::tuple(9, 0x8001, 7U, 5U, 104));
}

TEST(Buffers, TenStalledPeersLeaveSomeForOthers) {
  Buffers buffers(4 << 20);
  for (const size_t bytes : {kMaxSmallMessage, kMaxMessage}) {
    std::set<std::byte*> taken;
    for (int peer = 0; peer < 10; ++peer) {
      Share stalled{};
      while (std::byte* buffer = buffers.take(bytes, stalled)) {
        for (const BufferRow& row : {buffers.small_receives(), buffers.large_receives()}) {
          EXPECT_TRUE(buffer + bytes <= row.start || buffer >= row.end());
        }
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
