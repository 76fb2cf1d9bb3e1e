// What the daemon asks the SA and when, on simulated time.
#include <gtest/gtest.h>

#include "bench/paths/simulated_fabric.hpp"

namespace sm_ll::paths {
namespace {

using namespace std::chrono_literals;
using Kind = Query::Kind;
using Status = Reply::Status;

class Node : public SimulatedNode {
 public:
  explicit Node(std::size_t hosts = 1000, std::uint8_t lmc = 0) : SimulatedNode(hosts - 1, hosts, lmc) {
    run_for(2s);
    queries.clear();
  }

  void ask(std::size_t host, Verb verb = Verb::kResolve, Requester who = {},
           std::uint16_t pkey = kDefaultPkey) {
    cache.on_request(who, Message(verb, key_to(host, pkey)), now);
  }
  void fetch(std::size_t hosts) {
    for (std::size_t host = 0; host < hosts; ++host) ask(host);
    run_for(3s);
  }
  void trap(std::uint16_t number, std::size_t host) { cache.on_notice({number, host_gid(host)}, now); }
  void set_pkeys(std::vector<std::uint16_t> pkeys) {
    port.pkeys = std::move(pkeys);
    cache.on_port_state(port, now);
  }
  void fail_with(std::optional<Status> status) {
    fault = [status](auto&) { return status; };
  }

  Table::Paths paths(std::size_t host, std::uint16_t pkey = kDefaultPkey) const {
    return writer.table().find(key_to(host, pkey));
  }
  std::size_t dlid(std::size_t host) const {
    return paths(host).empty() ? 0 : be16toh(paths(host)[0].dlid_be);
  }
  long sent(Kind kind) const {
    return std::ranges::count_if(queries, [&](auto& query) { return query.second.kind == kind; });
  }
  long answered(Verb verb) const {
    return std::ranges::count_if(answers, [&](auto& answer) { return answer.second.verb == verb; });
  }
};

TEST(Misses, FromManyRanksAreOneGet) {
  Node node;
  for (std::uint64_t rank = 0; rank < 128; ++rank) node.ask(7, Verb::kResolve, {0, rank});
  node.run_for(1ms);
  EXPECT_EQ(node.queries.size(), 1U);
  EXPECT_EQ(node.answered(Verb::kPublished), 128);
  EXPECT_EQ(node.dlid(7), 8U);
}

TEST(Misses, TakeATableOnlyWhereItIsCheaper) {
  for (const auto& [misses, gets, tables] : {std::tuple{150U, 150, 0}, {180U, 0, 1}}) {
    Node node;
    node.fetch(misses);
    EXPECT_EQ(node.sent(Kind::kPath), gets);
    EXPECT_EQ(node.sent(Kind::kTable), tables);
    EXPECT_EQ(node.answered(Verb::kPublished), misses);
  }
}

TEST(Misses, OneByOneStillBecomeATable) {
  Node node;
  for (std::size_t host = 0; host < 1000; ++host, node.run_for(10ms)) node.ask(host);
  EXPECT_EQ(node.sent(Kind::kTable), 1);
  EXPECT_LE(node.packets, 2 * table_packets(1000) + 4);
}

TEST(Misses, AbsentFromACutTableAreAskedSinglyAndPaced) {
  Node node;
  node.table_cut = 3;
  node.fetch(500);
  EXPECT_EQ(node.sent(Kind::kTable), 1);
  EXPECT_EQ(node.sent(Kind::kPath), 497);
  EXPECT_EQ(node.answered(Verb::kPublished), 500);
  EXPECT_GE(node.queries.back().first - node.queries.front().first, 200ms);
}

TEST(Misses, APairCutInTwoIsFetchedWhole) {
  Node node(200, 1);
  node.table_cut = 6;
  node.fetch(100);
  EXPECT_EQ(node.sent(Kind::kPair), 99);
  for (std::size_t host = 0; host < 100; ++host) EXPECT_EQ(node.paths(host).size(), 4U);
}

TEST(Misses, SurviveAnSaThatNeverSendsTables) {
  for (const Status status : {Status::kSilent, Status::kBusy, Status::kRefused}) {
    Node node;
    node.fault = [&](auto& query) {
      return query.kind == Kind::kTable ? std::optional(status) : std::nullopt;
    };
    for (int job = 0; job < 4; ++job) node.fetch(500);
    EXPECT_LE(node.sent(Kind::kTable), 3);
    EXPECT_EQ(node.writer.table().sorted_records().size(), 500U);
  }
}

TEST(Partitions, MembershipIsThePortsOwn) {
  Node node;
  node.set_pkeys({0x7fff, 0, 0x8001, 0x0002, 0x8002});
  for (const int pkey : {0xffff, 0x7fff, 0x0001, 0x0002, 0x0003, 0x8000}) {
    node.ask(5, Verb::kResolve, {}, static_cast<std::uint16_t>(pkey));
  }
  node.run_for(2s);
  EXPECT_EQ(node.sent(Kind::kPath), 3);
  EXPECT_EQ(node.answered(Verb::kNoPath), 2);
  EXPECT_EQ(node.paths(5, 0xffff)[0].pkey, 0x7fff);
  EXPECT_EQ(node.paths(5, 0x0001)[0].pkey, 0x8001);
  EXPECT_EQ(node.paths(5, 0x0002)[0].pkey, 0x0002);
  EXPECT_TRUE(node.paths(5, 0x8002).empty());  // held both ways, so each has its own paths

  node.set_pkeys({0x7fff, 0x0002});
  node.run_for(2s);
  EXPECT_TRUE(node.paths(5, 0x8001).empty());
  EXPECT_FALSE(node.paths(5, 0x7fff).empty());
}

TEST(Partitions, GetATableOnlyIfNoPeerCanBeOutsideThem) {
  using Keys = std::vector<std::uint16_t>;
  for (const auto& [held, tables] : {std::pair{Keys{0xffff, 0x8001}, 1},
                                     {Keys{0x7fff, 0, 0x8000}, 1},
                                     {Keys{0x8001, 0x7fff}, 0},
                                     {Keys{0x7fff, 0x8001}, 0}}) {
    Node node;
    node.set_pkeys(held);
    for (std::size_t host = 0; host < 500; ++host) node.ask(host, Verb::kResolve, {}, held[0]);
    node.run_for(2s);
    EXPECT_EQ(node.sent(Kind::kTable), tables);
    EXPECT_EQ(node.answered(Verb::kPublished), 500);
  }
}

TEST(Idle, CostsAtMostOnePacketInFiveMinutes) {
  Node node;
  node.fetch(500);
  node.queries.clear();
  node.packets = 0;
  node.run_for(240h);
  EXPECT_EQ(node.sent(Kind::kCheckSubscription), std::ssize(node.queries));
  EXPECT_LE(node.packets, std::size_t{240h / 5min});
  std::set<Duration> gaps;
  for (std::size_t index = 1; index < node.queries.size(); ++index) {
    gaps.insert(node.queries[index].first - node.queries[index - 1].first);
  }
  EXPECT_GT(gaps.size(), 100U);
  EXPECT_GE(*gaps.begin(), 15min);
}

TEST(Staleness, TheSlowCheckFindsARestart) {
  Node node;
  node.fetch(2);
  node.subscribed = false;
  node.lids[1] = 2000;
  node.run_for(21min);
  EXPECT_EQ(node.dlid(1), 2000U);
  EXPECT_TRUE(node.subscribed);
}

TEST(Staleness, APortThatReturnsIsFetchedOnlyIfItWasAskedFor) {
  Node node;
  node.fetch(200);
  node.queries.clear();
  for (const std::size_t host : {5U, 900U}) {
    node.trap(kTrapOutOfService, host);
    EXPECT_EQ(node.dlid(host), 0U);
    node.lids[host] += 2000;
    node.trap(kTrapInService, host);
  }
  node.trap(kTrapInService, 901);
  node.run_for(2s);
  EXPECT_EQ(node.queries.size(), 1U);
  EXPECT_EQ(node.dlid(5), 2006U);
  EXPECT_EQ(node.dlid(900) + node.dlid(901), 0U);
}

TEST(Staleness, ARefreshKeepsAnswering) {
  Node node;
  node.fetch(200);
  for (std::size_t& lid : node.lids) lid += 1000;
  node.cache.on_new_sm(node.now);
  for (const Time end = node.now + 2s; node.now < end; node.step(end)) {
    for (std::size_t host = 0; host < 1000; ++host) ASSERT_NE(node.dlid(host), 0U);
  }
  for (std::size_t host = 0; host < 1000; ++host) ASSERT_EQ(node.dlid(host), host + 1001);
  EXPECT_EQ(node.sent(Kind::kPath), 0);
}

TEST(Staleness, NodesDoNotRefreshInStep) {
  std::set<Time> starts;
  for (std::size_t hosts = 1000; hosts < 1020; ++hosts) {
    Node node(hosts);
    node.cache.on_new_sm(node.now);
    node.run_for(2s);
    starts.insert(node.queries.at(0).first);
  }
  EXPECT_GT(*starts.rbegin() - *starts.begin(), 250ms);
}

TEST(Staleness, RepliesFromBeforeAnInvalidationAreDropped) {
  const std::function<void(Node&)> invalidations[] = {[](Node& node) { node.trap(kTrapInService, 0); },
                                                      [](Node& node) { node.trap(kTrapOutOfService, 0); },
                                                      [](Node& node) { node.cache.on_new_sm(node.now); }};
  for (const auto& invalidate : invalidations) {
    for (const std::size_t misses : {1U, 500U}) {
      Node node;
      node.delay = 10ms;
      for (std::size_t host = 0; host < misses; ++host) node.ask(host);
      node.run_for(1ms);
      node.lids[0] = 2000;
      invalidate(node);
      for (const Time end = node.now + 2s; node.now < end; node.step(end)) ASSERT_NE(node.dlid(0), 1U);
      EXPECT_EQ(node.dlid(0), 2000U);
      EXPECT_EQ(node.answered(Verb::kPublished), std::ssize(node.answers));
    }
  }
}

TEST(Staleness, OneReportMendsEveryRecord) {
  for (const bool restarted : {false, true}) {
    Node node;
    node.fetch(3);
    node.subscribed = !restarted;
    node.lids[1] = 2001;
    if (!restarted) node.lids[0] = 2000;
    node.ask(0, Verb::kReportFailure);
    node.run_for(2s);
    EXPECT_EQ(node.dlid(0), node.lids[0]);
    EXPECT_EQ(node.dlid(1), 2001U);
  }
}

TEST(Staleness, AReportOutlastsAnOutage) {
  Node node;
  node.fetch(1);
  node.fail_with(Status::kSilent);
  node.ask(0, Verb::kReportFailure);
  node.run_for(10min);
  EXPECT_EQ(node.dlid(0), 1U);
  node.lids[0] = 2000;
  node.fail_with({});
  node.run_for(1min);
  EXPECT_EQ(node.dlid(0), 2000U);
}

TEST(Staleness, RecordsFetchedWithNoSubscriptionAreFetchedAgain) {
  Node node;
  node.fault = [](auto& query) {
    return query.about_paths() ? std::nullopt : std::optional(Status::kSilent);
  };
  node.cache.on_new_sm(node.now);
  node.fetch(1);
  EXPECT_EQ(node.dlid(0), 1U);
  node.lids[0] = 2000;
  node.fail_with({});
  node.run_for(1min);
  EXPECT_EQ(node.dlid(0), 2000U);
}

TEST(Trouble, BacksOffAndIsNeverNoPath) {
  for (const Status status : {Status::kSilent, Status::kBusy}) {
    Node node;
    node.fail_with(status);
    for (const Time end = node.now + 60s; node.now < end; node.run_for(1s)) node.fetch(20);
    EXPECT_EQ(node.answered(Verb::kUnavailable), 15 * 20);
    EXPECT_LE(node.queries.size(), 70U);
    node.fail_with({});
    node.fetch(20);
    EXPECT_EQ(node.answered(Verb::kPublished), 20);
  }
}

TEST(Trouble, AnSaThatThePortCannotReachHoldsUpNoMiss) {
  SimulatedNode node(1, 10);
  node.fault = [](auto&) { return Status::kSilent; };
  node.run_for(SaHealth::kDownAfter + 1s);
  EXPECT_TRUE(node.cache.sa_is_down(node.now));
  node.cache.on_request({}, Message(Verb::kResolve, node.key_to(2)), node.now);
  node.run_for(500ms);
  ASSERT_EQ(node.answers.size(), 1U);
  EXPECT_EQ(node.answers[0].second.verb, Verb::kUnavailable);
}

TEST(Trouble, AQueryThatIsNeverAnsweredEndsThoughOthersAre) {
  Node node;
  node.fault = [](auto& query) {
    return query.key.destination == host_gid(0) ? std::optional(Status::kSilent) : std::nullopt;
  };
  node.ask(0);
  for (std::size_t host = 1; host <= std::size_t{kAnswerLimit / 5s}; ++host, node.run_for(5s)) node.ask(host);
  EXPECT_EQ(node.answered(Verb::kUnavailable), 1);
  EXPECT_EQ(node.answered(Verb::kPublished), kAnswerLimit / 5s);
}

TEST(Trouble, ARecordThatCannotBeUsedIsNeitherCachedNorNoPath) {
  Node node;
  node.lids[0] = 0xc001;
  node.fetch(500);
  EXPECT_EQ(node.dlid(0), 0U);
  EXPECT_EQ(node.answered(Verb::kUnavailable), 1);
}

TEST(LateReplies, AnswerTheRanksThatWait) {
  for (const std::size_t misses : {4U, 500U}) {
    Node node;
    node.delay = 20s;
    node.fetch(misses);
    node.run_for(17s);
    EXPECT_EQ(node.answered(Verb::kPublished), misses);
    EXPECT_EQ(node.sent(Kind::kTable), misses == 4 ? 0 : 1);
    EXPECT_LE(node.sent(Kind::kPath), 20);
  }
}

TEST(LateReplies, AreKeptThoughTheRanksHaveGivenUp) {
  Node node;
  node.delay = 50s;
  node.ask(7);
  node.run_for(49s);
  EXPECT_EQ(node.answered(Verb::kUnavailable), 1);
  node.run_for(1s);
  EXPECT_EQ(node.dlid(7), 8U);
}

TEST(LateReplies, CompleteASubscription) {
  SimulatedNode node(1, 10);
  node.delay = 10s;
  node.run_for(21s);
  EXPECT_TRUE(node.cache.status().subscribed);
}

TEST(LateReplies, ASlowTableHoldsUpNoSingleQuery) {
  Node node;
  node.delay = 20s;
  for (std::size_t host = 0; host < 500; ++host) node.ask(host);
  node.run_for(1ms);
  node.delay = 1ms;
  node.run_for(2s);
  EXPECT_EQ(node.answered(Verb::kPublished), 500);
  EXPECT_EQ(node.sent(Kind::kTable), 1);
}

TEST(LateReplies, DoNotUndoWhatChangedMeanwhile) {
  for (const std::size_t misses : {1U, 500U}) {
    Node node;
    node.delay = 10s;
    node.fetch(misses);
    node.delay = 1ms;
    node.lids[0] = 2000;
    node.trap(kTrapInService, 0);
    for (const Time end = node.now + 20s; node.now < end; node.step(end)) ASSERT_NE(node.dlid(0), 1U);
    EXPECT_EQ(node.dlid(0), 2000U);
  }
}

TEST(SharedSa, AThousandNodesResolveEveryPairWithOneTableEach) {
  constexpr std::size_t kNodes = 1000;
  SimulatedFabric fabric(kNodes, 10ms);
  fabric.start_daemons();
  const SimulatedFabric::Cost job = fabric.run_job(SimulatedFabric::Pattern::kAllToAll, 2);
  EXPECT_EQ(job.fallbacks, 0U);
  EXPECT_EQ(job.sa.tables, kNodes);
  EXPECT_LE(job.time, 15s);
  EXPECT_EQ(fabric.true_records(), kNodes * (kNodes - 1));
}

// Its queue is long enough for the SA to drop queries.
TEST(SharedSa, AnOverloadedOneStillServesAJobAndARefresh) {
  constexpr std::size_t kNodes = 300;
  SimulatedFabric fabric(kNodes, 80ms);
  fabric.start_daemons();
  const SimulatedFabric::Cost job = fabric.run_job(SimulatedFabric::Pattern::kAllToAll, 2);
  EXPECT_GT(job.sa.dropped, 0U);
  EXPECT_EQ(job.fallbacks, 0U);
  EXPECT_LE(fabric.restart_sm().sa.tables, kNodes * 11 / 10);
  EXPECT_EQ(fabric.true_records(), kNodes * (kNodes - 1));
}

TEST(Trouble, NoPathIsBelievedBriefly) {
  Node node;
  node.lids[5] = 0;
  for (int rank = 0; rank < 10; ++rank, node.run_for(10ms)) node.ask(5);
  EXPECT_EQ(node.queries.size(), 1U);
  EXPECT_EQ(node.answered(Verb::kNoPath), 10);
  node.lids[5] = 6;
  node.run_for(1s);
  node.fetch(6);
  EXPECT_EQ(node.dlid(5), 6U);
}

TEST(Abuse, EndlessRequestsAreBoundedAndOthersAreServed) {
  for (const Verb verb : {Verb::kResolve, Verb::kReportFailure}) {
    Node node(100);
    node.fetch(10);
    node.queries.clear();
    node.delay = 15ms;
    for (std::size_t request = 0; request < 6000; ++request, node.run_for(10ms)) {
      node.ask(verb == Verb::kResolve ? 5000 + request : request % 10, verb, {1000, request % 7});
      if (request % 1000 != 500) continue;
      node.ask(20 + request / 1000, Verb::kResolve, {1001, 9});
      node.run_for(100ms);
      ASSERT_NE(node.dlid(20 + request / 1000), 0U);
    }
    EXPECT_LE(node.queries.size(), verb == Verb::kResolve ? 310U : 600U);  // in a minute
    node.run_for(10s);
    EXPECT_EQ(node.cache.status().pending, 0U);
    EXPECT_EQ(node.answers.size(), 10U + 6000 + 6);
  }
}

TEST(Abuse, OtherSubnetsAreLeftToRdmaCm) {
  Node node;
  node.cache.on_request({}, Message(Verb::kResolve, {node.port.gid, {1, host_gid(5).guid}}), node.now);
  node.run_for(1s);
  EXPECT_EQ(node.answered(Verb::kUnavailable), 1);
  EXPECT_TRUE(node.queries.empty());
}

TEST(Abuse, AUsersOpenRequestsAreCapped) {
  Node node;
  for (std::size_t host = 0; host < FairQueue::kMaxRequestsOfUser + 100; ++host) node.ask(host);
  EXPECT_EQ(node.answered(Verb::kUnavailable), 100);
}

// Whatever the order of changes, traps, faults and requests, each request is answered once, and the table
// ends up true.
TEST(Chaos, Converges) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937 random(seed);
    Node node(60);
    node.table_cut = seed % 2 == 0 ? 3 : SIZE_MAX;
    std::size_t requests = 0;
    for (std::size_t event = 0; event < 300; ++event, node.run_for(1ms * (random() % 100))) {
      const std::size_t host = random() % 59;
      node.delay = 1ms * (random() % 8 == 0 ? 1000 + random() % 9000 : random() % 200);
      if (const auto dice = random() % 20; dice < 10) {
        for (auto count = dice == 0 ? 50 : 1; count > 0; --count, ++requests) {
          node.ask(random() % 59, dice == 1 ? Verb::kReportFailure : Verb::kResolve, {0, random() % 4});
        }
      } else if (dice < 16) {
        node.lids[host] = dice < 12 ? 0 : 100 + event;
        node.trap(dice < 12 ? kTrapOutOfService : kTrapInService, host);
      } else if (dice == 16) {
        node.lids[host] = 500 + event;
        node.cache.on_new_sm(node.now);
      } else {
        node.fail_with(dice == 17 ? std::optional(host % 2 == 0 ? Status::kBusy : Status::kSilent)
                                  : std::nullopt);
      }
    }
    node.fail_with({});
    node.delay = 1ms;
    node.run_for(2min);
    ASSERT_EQ(node.answers.size(), requests) << "seed " << seed;
    ASSERT_EQ(node.cache.status().pending, 0U) << "seed " << seed;
    for (const PathRecord& record : node.writer.table().sorted_records()) {
      ASSERT_EQ(record.dlid(), node.lids[host_of(record.destination)]) << "seed " << seed;
    }
  }
}

}  // namespace
}  // namespace sm_ll::paths
