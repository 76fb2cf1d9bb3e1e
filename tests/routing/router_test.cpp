#include "routing/router.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "routing/audit.hpp"
#include "routing/layout.hpp"
#include "routing/shift.hpp"
#include "tests/routing/trees.hpp"

namespace sm_ll::routing::testing {
namespace {

Tree three_levels() { return Tree(6, {{6, 6}, {8, 6}}); }

Tables route(const Fabric& fabric) { return Router(fabric).route(); }

ShiftCongestion shifts(const Fabric& fabric, const Tables& tables) {
  auto order = hosts_in_tree_order(fabric, rank_switches(fabric));
  std::erase_if(order, [](const Host* host) { return !host->compute; });
  return measure_shifts(fabric, tables, order);
}

std::uint32_t busiest(const Fabric& fabric, const Tables& tables) {
  return std::ranges::max(audit(fabric, tables).compute_loads);
}

// The tables of one fabric as the switches of the next still hold them.
Tables carried_over(const Fabric& from, const Tables& tables, const Fabric& to) {
  Tables result(to);
  for (SwitchId at = 0; at < from.switch_count(); ++at) {
    const auto same = to.find_switch(from.switches()[at].guid);
    for (Lid lid = 1; same && lid <= std::min(from.top_lid(), to.top_lid()); ++lid)
      result[lid][*same] = tables[lid][at];
  }
  return result;
}

Tables rerouted(const Fabric& from, const Fabric& to) {
  return Router(to).reroute(carried_over(from, route(from), to));
}

TEST(WholeTree, NoShiftSharesALinkAndNoPortIsIdle) {
  for (const Tree& tree :
       {Tree(4, {{8, 4}}), Tree(6, {{4, 2, 3}}), three_levels(), Tree(4, {{4, 4}, {4, 2, 2}}),
        Tree(4, {{2, 2, 2}, {3, 4}}), Tree(3, {{3, 3}, {2, 1, 3}}), Tree(2, {{2, 2}, {2, 2}, {4, 2}})}) {
    const Fabric fabric = tree.fabric();
    SCOPED_TRACE(fabric.switch_count());
    const Tables tables = route(fabric);
    const Audit result = audit(fabric, tables);
    ASSERT_TRUE(result.flawless());
    EXPECT_EQ(shifts(fabric, tables).worst, 1);
    EXPECT_EQ(idle_ports(fabric, result.loads).size(), 0);
  }
}

TEST(WholeTree, ShiftsShareLinksOnlyAsFarAsTheTreeTapers) {
  for (const auto& [hosts, uplinks, least] :
       {std::array{12U, 4U, 3U}, {20U, 16U, 2U}, {24U, 12U, 2U}, {6U, 8U, 1U}}) {
    const Fabric fabric = Tree(hosts, {{12, uplinks}}).fabric();
    EXPECT_EQ(shifts(fabric, route(fabric)).worst, least) << hosts << " hosts on " << uplinks;
  }
}

TEST(WholeTree, GuidsAndPortsInAnyOrderAreAsGood) {
  Tree tidy = three_levels();
  std::mt19937 random(1);
  Tree tree;
  std::vector<Guid> renamed(tidy.inventory.switches.size());
  std::ranges::generate(renamed, [&] { return tree.add_switch(); });
  std::ranges::shuffle(renamed, random);
  std::ranges::shuffle(tidy.inventory.cables, random);
  const auto at = [&](Socket socket) { return renamed[socket.switch_guid - tidy.levels[0][0]]; };
  for (const auto& [lower, upper] : tidy.inventory.cables) tree.add_cable(at(lower), at(upper));
  for (const Host& host : tidy.inventory.hosts) tree.add_host(at(host.socket));
  const Fabric fabric = tree.fabric();
  EXPECT_EQ(shifts(fabric, route(fabric)).worst, 1);
}

TEST(WholeTree, EachLidOfAPortTakesAnotherPathAndIsShiftOptimal) {
  const Fabric fabric = three_levels().fabric(2);
  const Tables tables = route(fabric);
  const Lid base = fabric.hosts().back().address.lid;
  EXPECT_EQ((std::set{tables[base][0], tables[base + 1][0], tables[base + 2][0], tables[base + 3][0]}).size(),
            4);
  EXPECT_EQ(shifts(fabric, tables).worst, 1);
  EXPECT_EQ(busiest(fabric, tables), 4 * (288 - 6));
}

TEST(Ranking, HostsOnUpperSwitchesAndEmptyLeavesDoNotMisleadIt) {
  Tree tree = three_levels();
  tree.add_host(tree.levels[1][3]);
  tree.add_host(tree.levels[2][5]);
  std::erase_if(tree.inventory.hosts, [&](const Host& host) {
    return host.socket.switch_guid == tree.levels[0][7] ||
           (host.socket.switch_guid == tree.levels[0][20] && host.socket.port > 1);
  });
  Fabric fabric = tree.fabric();
  Ranks expected;
  for (std::uint32_t rank = 0; rank < 3; ++rank)
    expected.insert(expected.end(), tree.levels[rank].size(), rank);
  EXPECT_EQ(rank_switches(fabric), expected);
  fabric.set_roots(tree.levels[2]);
  EXPECT_EQ(rank_switches(fabric), expected);
}

TEST(Ranking, RootsOverruleTheHosts) {
  Tree tree(2, {{4, 2}});
  for (int i = 0; i < 9; ++i) tree.add_host(tree.levels[1][0]);
  Fabric fabric = tree.fabric();
  EXPECT_EQ(rank_switches(fabric)[4], 0);
  fabric.set_roots(tree.levels[1]);
  EXPECT_EQ(rank_switches(fabric), (Ranks{0, 0, 0, 0, 1, 1}));
}

TEST(ComputeHosts, OtherHostsDoNotSkewThem) {
  Tree tree = three_levels();
  for (const Guid at : {tree.levels[0][0], tree.levels[0][9], tree.levels[1][2], tree.levels[2][2]}) {
    for (int i = 0; i < 5; ++i) tree.add_host(at).compute = false;
  }
  const Fabric fabric = tree.fabric();
  const Tables tables = route(fabric);
  ASSERT_TRUE(audit(fabric, tables).flawless());
  EXPECT_EQ(shifts(fabric, tables).worst, 1);
  EXPECT_EQ(busiest(fabric, tables), 288 - 6);
}

TEST(AggregationNodes, AreReachedAndMoveNoRouteBetweenHosts) {
  Tree tree = three_levels();
  const Fabric plain = tree.fabric();
  for (const auto& level : tree.levels) {
    for (const Guid at : level) tree.add_host(at).is_aggregation_node = true;
  }
  const Fabric fabric = tree.fabric();
  Tables tables = route(fabric);
  EXPECT_TRUE(audit(fabric, tables).flawless());
  EXPECT_TRUE(Router(fabric).reroute(Tables(fabric)) == tables);
  const Tables expected = route(plain);
  for_each_host_lid(
      plain, [&](const Host&, Lid lid) { EXPECT_TRUE(std::ranges::equal(tables[lid], expected[lid])); });

  // OpenSM's engines leave the way from one root to another unrouted.
  tables[fabric.aggregation_nodes().back().address.lid][fabric.switch_count() - 2] = kNoPort;
  const Audit report = audit(fabric, tables);
  EXPECT_TRUE(report.passed());
  EXPECT_EQ(report.with_switches.pairs, 1);
}

// The fabric of that tree, but with no LID on one switch.
Fabric with_booting_switch(const Tree& tree, Guid booting) {
  const Fabric whole = tree.fabric();
  Inventory inventory{whole.switches(), whole.hosts(), tree.inventory.cables};
  std::ranges::find(inventory.switches, booting, &Switch::guid)->address.lid = 0;
  return Fabric(std::move(inventory));
}

TEST(Booting, ASwitchOnAnyLevelIsRoutedAroundAsIfOff) {
  for (const auto& level : three_levels().levels) {
    Tree tree = three_levels();
    const Fabric fabric = with_booting_switch(tree, level[0]);
    EXPECT_FALSE(fabric.warnings().empty());
    tree.remove_switch(level[0]);
    EXPECT_TRUE(route(fabric) == route(tree.fabric()));
  }
}

TEST(Booting, ASwitchThatSplitsTheFabricLeavesTheLargerPartRouted) {
  Tree tree(2, {{3, 1}});
  tree.add_host(tree.levels[0][1]);
  const Fabric fabric = with_booting_switch(tree, tree.levels[1][0]);
  EXPECT_EQ(fabric.hosts().size(), 3);
  EXPECT_TRUE(audit(fabric, route(fabric)).flawless());
  EXPECT_TRUE(fabric.warnings().at(1).ends_with("and 5 more")) << fabric.warnings()[1];
}

TEST(Damage, ALostCableOrSpineIsSharedByTheOthers) {
  Tree short_of_a_cable(18, {{36, 18}});
  Tree short_of_a_spine = short_of_a_cable;
  short_of_a_cable.inventory.cables.pop_back();
  short_of_a_spine.remove_switch(short_of_a_spine.levels[1][4]);
  for (const Tree& tree : {short_of_a_cable, short_of_a_spine}) {
    const Fabric fabric = tree.fabric();
    const Tables tables = route(fabric);
    EXPECT_LE(busiest(fabric, tables), 1.1 * 630 * 18 / 17);
    EXPECT_EQ(shifts(fabric, tables).worst, 2);
  }
}

TEST(Damage, TheBusiestLinkStaysNearWhatTheWorstSwitchForces) {
  for (unsigned seed = 0; seed < 10; ++seed) {
    std::mt19937 random(seed);
    Tree tree(8, {{8, 8}, {8, 8}});
    tree.remove_cables(tree.inventory.cables.size() / 20, random);
    const Fabric fabric = tree.fabric();
    std::size_t fewest = 8;
    for (SwitchId leaf = 0; leaf < 64; ++leaf) fewest = std::min(fewest, fabric.neighbours(leaf).size());
    const Tables tables = route(fabric);
    EXPECT_LE(busiest(fabric, tables) * fewest, 8 * 504 * 3 / 2) << "seed " << seed;
    EXPECT_LE(shifts(fabric, tables).worst, 4) << "seed " << seed;
  }
}

TEST(Rerouting, HostsThatLeaveMoveNoOtherRoute) {
  Tree tree = three_levels();
  const Fabric before = tree.fabric();
  tree.inventory.hosts.erase(tree.inventory.hosts.begin() + 100);
  tree.inventory.hosts.erase(tree.inventory.hosts.begin() + 7);
  const Fabric after = tree.fabric();
  EXPECT_EQ(rerouted(before, after).count_differences(route(before)), 2 * after.switch_count());
}

TEST(Rerouting, AHostOrCableComesBackToItsOldRoutesWhileAnotherHostIsOff) {
  Tree tree = three_levels();
  const Fabric whole = tree.fabric();
  tree.inventory.hosts.erase(tree.inventory.hosts.begin() + 7);
  const Fabric one_off = tree.fabric();
  const Tables expected = rerouted(whole, one_off);

  Tree two_off = tree;
  two_off.inventory.hosts.erase(two_off.inventory.hosts.begin() + 100);
  EXPECT_EQ(Router(one_off).reroute(rerouted(whole, two_off.fabric())).count_differences(expected), 0);

  for (const std::ptrdiff_t cable : {100, 400}) {
    Tree cut = tree;
    cut.inventory.cables.erase(cut.inventory.cables.begin() + cable);
    const Tables detoured = rerouted(whole, cut.fabric());
    EXPECT_LT(detoured.count_differences(expected), 300);
    EXPECT_EQ(audit(one_off, Router(one_off).reroute(detoured)).loads, audit(one_off, expected).loads);
  }
}

TEST(Rerouting, AHostThatWasOffAtTheStartMovesNoOtherRoute) {
  Tree tree = three_levels();
  const Fabric whole = tree.fabric();
  tree.inventory.hosts.erase(tree.inventory.hosts.begin() + 7);
  const Fabric before = tree.fabric();
  EXPECT_EQ(rerouted(before, whole).count_differences(route(before)), whole.switch_count());
}

TEST(Rerouting, ALostCableMovesOnlyRoutesThatNeededIt) {
  Tree tree(6, {{12, 6}});
  const Fabric before = tree.fabric();
  const Tables old = route(before);
  tree.inventory.cables.pop_back();  // From the last leaf to the last spine.
  const Fabric after = tree.fabric();
  const Tables tables = rerouted(before, after);
  std::size_t moved = 0;
  for (const Host& host : after.hosts()) {
    for (SwitchId leaf = 0; leaf < 12; ++leaf)
      moved += old[host.address.lid][leaf] != tables[host.address.lid][leaf] ? 1U : 0U;
  }
  EXPECT_EQ(moved, 11 + 11);  // One host of each other leaf from here, and one host here from each.
}

TEST(Rerouting, RestoredCablesAndAddedSwitchesTakeAFullShare) {
  const Tree whole = three_levels();
  const Fabric fabric = whole.fabric();
  std::vector<Tree> damaged(4, whole);
  std::mt19937 random(1);
  damaged[3].remove_cables(6, random);
  for (std::size_t level = 0; level < 3; ++level) damaged[level].remove_switch(whole.levels[level][10]);
  for (const Tree& tree : damaged) {
    const Fabric before = tree.fabric();
    const Tables tables = rerouted(before, fabric);
    EXPECT_EQ(audit(fabric, tables).loads, audit(fabric, route(fabric)).loads);
  }
}

TEST(Rerouting, HostsThatBootOneByOneEndUpBalanced) {
  const Tree whole(6, {{8, 6}});
  Tree tree = whole;
  std::mt19937 random(1);
  std::ranges::shuffle(tree.inventory.hosts, random);
  const auto waiting = std::exchange(tree.inventory.hosts, {});
  Tables tables = route(tree.fabric());
  for (const Host& host : waiting) {
    tree.inventory.hosts.push_back(host);
    const Fabric fabric = tree.fabric();
    tables = Router(fabric).reroute(std::move(tables));
  }
  EXPECT_LE(busiest(whole.fabric(), tables), 1.2 * 42);
}

unsigned pick(std::mt19937& random, unsigned low, unsigned high) {
  return low + static_cast<unsigned>(random() % (high - low + 1));
}

// Anything that a machine room can do to a fat tree, at once.
Tree random_tree(std::mt19937& random) {
  std::vector<Level> shape(pick(random, 1, 3));
  const unsigned widest = shape.size() == 3 ? 3 : 5;
  for (Level& level : shape) level = {pick(random, 1, widest), pick(random, 1, widest), pick(random, 1, 2)};
  Tree tree(pick(random, 1, 5), shape);
  const auto any_switch = [&] {
    return tree.inventory.switches[random() % tree.inventory.switches.size()].guid;
  };
  std::erase_if(tree.inventory.hosts,
                [&, gaps = pick(random, 0, 5)](const Host&) { return random() % 10 < gaps; });
  for (unsigned n = pick(random, 0, 4); n > 0; --n) tree.add_host(any_switch()).compute = random() % 2 == 0;
  for (unsigned n = pick(random, 0, 2); n > 0 && !tree.inventory.hosts.empty(); --n) {
    const Guid dual_port = tree.inventory.hosts[random() % tree.inventory.hosts.size()].guid;
    tree.add_host(any_switch()).guid = dual_port;
  }
  for (unsigned n = random() % 4 == 0 ? pick(random, 1, 12) : 0; n > 0; --n)
    tree.add_cable(any_switch(), any_switch());
  return tree;
}

Tree damage(Tree tree, std::mt19937& random) {
  tree.remove_cables(tree.inventory.cables.size() * pick(random, 0, 40) / 100, random);
  for (unsigned n = pick(random, 0, 2); n > 0 && tree.inventory.switches.size() > 1; --n) {
    Tree smaller = tree;
    smaller.remove_switch(tree.inventory.switches[random() % tree.inventory.switches.size()].guid);
    if (smaller.connected()) tree = smaller;
  }
  if (random() % 3 == 0) {
    for (Switch& node : tree.inventory.switches)
      node.root = std::ranges::contains(tree.levels.back(), node.guid);
  }
  return tree;
}

TEST(RandomTrees, RoutesAreFlawlessAndReroutingSettlesAtOnce) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Tree tree = random_tree(random);
    const unsigned lmc = pick(random, 0, 2);
    const Fabric before = damage(tree, random).fabric(lmc);
    const Fabric fabric = damage(tree, random).fabric(lmc);
    const Router router(fabric);
    const Tables fresh = router.route();
    const Audit ideal = audit(fabric, fresh);
    ASSERT_TRUE(ideal.flawless());

    Tables noise(fabric);
    for (Lid lid = 0; lid <= fabric.top_lid(); ++lid)
      std::ranges::generate(noise[lid], [&] { return random() % 12; });
    for (const Tables& start : {carried_over(before, route(before), fabric), noise}) {
      const Tables tables = router.reroute(start);
      const Audit result = audit(fabric, tables);
      ASSERT_TRUE(result.flawless());
      ASSERT_EQ(router.reroute(tables).count_differences(tables), 0);
      ASSERT_LE(std::ranges::max(result.loads), 1.25 * 1.2 * std::ranges::max(ideal.loads));
      ASSERT_LE(idle_ports(fabric, result.loads).size(), idle_ports(fabric, ideal.loads).size());
    }
  }
}

Tree ring(unsigned size) {
  Tree tree;
  std::vector<Guid> switches(size);
  std::ranges::generate(switches, [&] { return tree.add_switch(); });
  for (const Guid at : switches) tree.add_host(at);
  for (unsigned i = 0; i < size; ++i) tree.add_cable(switches[i], switches[(i + 1) % size]);
  return tree;
}

TEST(OtherFabrics, ALoneSwitchAndARingAreRoutedAndPiecesAreRefused) {
  for (const Fabric& fabric : {Tree(3, {}).fabric(), Tree(0, {{2, 2}}).fabric(), ring(7).fabric()}) {
    EXPECT_TRUE(audit(fabric, route(fabric)).flawless());
  }
  Tree pieces = ring(4);
  pieces.add_switch();
  EXPECT_THROW(route(pieces.fabric()), Error);
  EXPECT_THROW(route(ring(258).fabric()), Error);
}

PortNumber port_towards(const Fabric& fabric, SwitchId from, SwitchId to) {
  return std::ranges::find(fabric.neighbours(from), to, &Neighbour::peer)->port;
}

TEST(Audit, FindsTheCreditLoopAndTheLoadsOfAOneWayRing) {
  const Fabric fabric = ring(4).fabric();
  Tables tables = route(fabric);
  for (const Host& host : fabric.hosts()) {
    for (SwitchId at = 0; at < 4; ++at) {
      if (at != host.leaf) tables[host.address.lid][at] = port_towards(fabric, at, (at + 1) % 4);
    }
  }
  const Audit result = audit(fabric, tables);
  EXPECT_EQ(result.between_hosts.pairs, 0);
  EXPECT_EQ(result.credit_loop.size(), 4);
  EXPECT_EQ(std::ranges::count(result.loads, 1 + 2 + 3), 4);
  EXPECT_EQ(measure_shifts(fabric, tables, hosts_in_tree_order(fabric, rank_switches(fabric))).worst, 3);
  EXPECT_THROW(require_flawless(fabric, tables), Error);
}

TEST(Audit, CountsEachKindOfLostPacket) {
  const Fabric fabric = Tree(2, {{3, 1}}).fabric();  // Leaves 0 to 2 under switch 3.
  const auto lost = [&](Lid lid, SwitchId at, PortNumber port) {
    Tables tables = route(fabric);
    tables[lid][at] = port;
    const Audit result = audit(fabric, tables);
    return std::array{result.between_hosts.pairs, result.with_switches.pairs};
  };
  using Pairs = std::array<std::uint64_t, 2>;
  EXPECT_EQ(lost(1, 1, kNoPort), (Pairs{2, 1}));
  EXPECT_EQ(lost(1, 1, 0), (Pairs{2, 1}));
  EXPECT_EQ(lost(1, 0, 2), (Pairs{5, 4}));                           // To the wrong host.
  EXPECT_EQ(lost(1, 3, port_towards(fabric, 3, 1)), (Pairs{4, 3}));  // Back and forth.
  EXPECT_EQ(lost(fabric.switches()[3].address.lid, 2, kNoPort), (Pairs{0, 3}));
}

}  // namespace
}  // namespace sm_ll::routing::testing
