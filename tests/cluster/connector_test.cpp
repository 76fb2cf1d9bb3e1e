// Many connectors on fake_rdma_cm.hpp: storms, long waits and limits that the guests are too slow for.
#include "btl_openib/connector.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <set>

#include "tests/cluster/fake_rdma_cm.hpp"

namespace sm_ll::openib {
namespace {

using namespace std::chrono_literals;
using fake::fabric;

const Port kPort{.device = "fake", .address = {{}, 1}};

// Needs each link that it dials until that is connected once. Its links close at once when it is asked to.
class Rank final : public LinkOwner {
 public:
  Rank(uint32_t rank, size_t limit)
      : rank_(rank), connector_(kPort, {{0, rank}, "host", "/nonexistent", 0, limit, 300s}, *this) {
    EXPECT_EQ(connector_.listen(), Obstacle{});
  }

  void dial(const Rank& other) {
    LinkEnd& link = link_from({0, other.rank_}, "host", Lane::small);
    link.peer.contact = {{}, other.connector_.listener()};
    needed.insert(&link);
    connector_.dial(link);
  }

  void serve() {
    if (!is_busy) connector_.serve(fabric.now);
  }

  bool is_busy = false;
  size_t device_limit = SIZE_MAX;
  size_t peak = 0;
  size_t connections = 0;
  std::set<LinkEnd*> needed;
  std::string failure;

 private:
  struct Entry {
    Peer peer;
    LinkEnd link{peer, Lane::small};
  };

  LinkEnd& link_from(RankName caller, std::string_view /*host*/, Lane /*lane*/) override {
    Entry& entry = peers_[caller];
    entry.peer.name = caller;
    return entry.link;
  }

  bool is_needed(LinkEnd& link) override { return needed.contains(&link); }

  int attach(LinkEnd& /*link*/, rdma_cm_id& id) override {
    if (held_ == device_limit) return ENOMEM;
    id.qp = new ibv_qp;
    peak = std::max(peak, ++held_);
    return 0;
  }

  void established(LinkEnd& link, ibv_qp& /*queue_pair*/, std::string_view /*origin*/) override {
    needed.erase(&link);
    open_.push_back(&link);
    ++connections;
  }

  void hang_up(LinkEnd& link) override { std::erase(open_, &link); }

  void detach(LinkEnd& /*link*/, rdma_cm_id& id) override {
    rdma_destroy_qp(&id);
    --held_;
  }

  void failed(LinkEnd& link, const std::string& reason) override {
    needed.erase(&link);
    failure = reason;
  }

  Closings review_closings(size_t wanted) override {
    const size_t count = std::min(wanted, open_.size());
    return {{open_.begin(), open_.begin() + static_cast<ptrdiff_t>(count)}, count};
  }

  uint32_t rank_;
  size_t held_ = 0;
  std::map<RankName, Entry> peers_;
  std::vector<LinkEnd*> open_;
  Connector connector_;
};

class Connecting : public testing::Test {
 protected:
  void start(uint32_t count, size_t limit) {
    fabric = {};
    ranks.clear();
    for (uint32_t rank = 0; rank < count; ++rank) ranks.emplace_back(rank, limit);
  }

  void dial_all_pairs() {
    for (Rank& rank : ranks) {
      for (const Rank& other : ranks) {
        if (&rank != &other) rank.dial(other);
      }
    }
  }

  // Until no link is needed, or the time is up. Each step serves a random half of the ranks.
  void run(paths::Duration limit, paths::Duration step) {
    const auto waits = [](const Rank& rank) { return !rank.needed.empty(); };
    for (const paths::Time end = fabric.now + limit; fabric.now < end && std::ranges::any_of(ranks, waits);) {
      for (Rank& rank : ranks) {
        if (random_() % 2 == 0) rank.serve();
      }
      fake::pass_time(step);
    }
  }

  void expect_all_connected() {
    for (const Rank& rank : ranks) {
      ASSERT_EQ(rank.failure, "");
      ASSERT_EQ(rank.needed.size(), 0U);
    }
  }

  std::deque<Rank> ranks;

 private:
  std::mt19937 random_{1};
};

TEST_F(Connecting, AllPairsCallAtOnceWithinEachLimit) {
  for (const size_t limit : {2U, 3U, 8U}) {
    start(32, limit);
    dial_all_pairs();
    run(20s, 1ms);
    expect_all_connected();
    for (const Rank& rank : ranks) EXPECT_LE(rank.peak, limit);
  }
}

TEST_F(Connecting, CrossedCallsMakeOneConnection) {
  start(32, 100);
  dial_all_pairs();
  run(20s, 1ms);
  expect_all_connected();
  for (const Rank& rank : ranks) EXPECT_EQ(rank.connections, 31U);
}

TEST_F(Connecting, MakesDoWithFewerQueuePairsThanItsShare) {
  start(16, 100);
  for (Rank& rank : ranks) rank.device_limit = 3;
  dial_all_pairs();
  run(100s, 1ms);
  expect_all_connected();
}

TEST_F(Connecting, APassingLackOfQueuePairsOnlyDelaysAndIsForgotten) {
  start(8, 100);
  ranks[0].device_limit = 0;
  ranks[0].dial(ranks[1]);
  run(10s, 10ms);
  ranks[0].device_limit = SIZE_MAX;
  run(10s, 10ms);
  expect_all_connected();
  fake::pass_time(100s);
  for (size_t other = 2; other < ranks.size(); ++other) ranks[0].dial(ranks[other]);
  run(10s, 10ms);
  expect_all_connected();
  EXPECT_EQ(ranks[0].peak, 7U);
}

TEST_F(Connecting, ALastingLackOfQueuePairsNamesItsCause) {
  start(2, 100);
  ranks[0].device_limit = 0;
  ranks[0].dial(ranks[1]);
  run(100s, 10ms);
  EXPECT_NE(ranks[0].failure.find("out of queue pairs"), std::string::npos) << ranks[0].failure;
}

TEST_F(Connecting, CallersBeyondTheBacklogOfABusyCalleeOnlyWait) {
  start(fake::kBacklog + 200, 64);
  ranks[0].is_busy = true;
  for (size_t caller = 1; caller < ranks.size(); ++caller) ranks[caller].dial(ranks[0]);
  run(200s, 1s);
  EXPECT_GE(fabric.unreachable_calls, 199U);
  ranks[0].is_busy = false;
  run(100s, 100ms);
  expect_all_connected();
  EXPECT_EQ(ranks[0].peak, 64U);
}

TEST_F(Connecting, RejectedCallersComeBackAtDifferentTimes) {
  start(51, 100);
  fabric.rejections = 50 * 7;
  for (size_t caller = 1; caller < ranks.size(); ++caller) ranks[caller].dial(ranks[0]);
  run(30s, 1ms);
  expect_all_connected();
  ASSERT_EQ(fabric.calls.size(), 50U * 8);
  EXPECT_GT(fabric.calls.back() - fabric.calls[50 * 7], 1s);
}

TEST_F(Connecting, GivesUpOnASilentPeerAtTheStatedTime) {
  start(2, 2);
  ranks[1].is_busy = true;
  ranks[0].dial(ranks[1]);
  run(299s, 100ms);
  EXPECT_EQ(ranks[0].failure, "");
  run(3s, 100ms);
  EXPECT_TRUE(ranks[0].failure.starts_with("no answer. Tried for 300 s")) << ranks[0].failure;
}

TEST_F(Connecting, GivesUpSoonOnAProcessThatHasEnded) {
  start(2, 2);
  ranks[0].dial(ranks[1]);
  ranks.pop_back();
  run(1s, 1ms);
  EXPECT_EQ(ranks[0].failure, "that process has ended or called MPI_Finalize");
}

}  // namespace
}  // namespace sm_ll::openib
