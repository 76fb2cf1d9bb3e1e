// Messages, rendezvous, other jobs and waiting, between ranks in one process.
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <list>
#include <random>
#include <set>

#include "tests/node/ranks.hpp"

namespace sm_ll::test {
namespace {

const NodeSettings kSmallest{.bytes_per_rank = kMinBytesPerRank};

struct Numbered {
  uint32_t thread;
  uint32_t number;
};

// Every thread of every rank sends to every rank, itself included.
void exchange_in_order(size_t count, const NodeSettings& settings, uint32_t threads) {
  constexpr uint32_t kEach = 400;
  Ranks ranks(count, settings, {.has_threads = threads > 1});
  ranks.run([&](Rank& rank) {
    std::vector<uint32_t> next(count * threads);
    std::atomic<size_t> received = 0;
    rank.on_message = [&](Endpoint& from, const Message& message) {
      const auto head = message.head_as<Numbered>();
      EXPECT_EQ(head.number, next[*from.local_rank * threads + head.thread]++);
      EXPECT_TRUE(std::ranges::equal(message.body, pattern(head.number, message.body.size())));
      ++received;
    };
    std::vector<std::jthread> workers;
    workers.reserve(threads);
    for (uint32_t thread = 0; thread < threads; ++thread) {
      workers.emplace_back([&, thread] {
        std::mt19937 random(thread);
        for (uint32_t number = 0; number < kEach; ++number) {
          const auto body = pattern(number, random() % 4097 >> random() % 10);
          for (Endpoint& peer : rank.node.endpoints()) {
            rank.wait_until([&] { return rank.try_send(peer, Numbered{thread, number}, body); });
          }
        }
        rank.wait_until([&] { return received == count * threads * kEach; });
      });
    }
  });
  EXPECT_EQ(ranks[0].counters.box_sends != 0, settings.boxes != 0);
  EXPECT_NE(ranks[0].counters.list_sends, 0);
}

TEST(Channel, KeepsOrderByDefault) { exchange_in_order(3, {}, 1); }
TEST(Channel, KeepsOrderOnTwoRanks) { exchange_in_order(2, {}, 1); }
TEST(Channel, KeepsOrderInTheSmallestBudget) { exchange_in_order(4, kSmallest, 1); }
TEST(Channel, KeepsOrderWithNoBoxes) { exchange_in_order(3, {.boxes = 0}, 1); }
TEST(Channel, KeepsOrderPerThread) { exchange_in_order(2, kSmallest, 3); }

TEST(Channel, KeepsOrderWhileBoxesChangeHands) { exchange_in_order(5, {.boxes = 1}, 1); }

TEST(Channel, KeepsOrderPastTheRangeOfItsSequenceNumbers) {
  Ranks ranks(2, kSmallest);
  uint32_t next = 0;
  ranks[1].on_message = [&](Endpoint&, const Message& message) {
    ASSERT_EQ(message.head_as<uint32_t>(), next++);
  };
  uint32_t sent = 0;
  while (ranks[0].counters.box_sends < 70'000) {
    while (ranks[0].try_send(ranks[0].peer(1), sent)) ++sent;
    ranks[1].take_all();
  }
  EXPECT_EQ(next, sent);
  EXPECT_GT(ranks[0].counters.list_sends, 70'000);
}

// Senders with few boxes and changing partners, and readers that lag or look only where they expect news.
TEST(Channel, DeliversEveryMessageOnceWhateverTheOrderOfEvents) {
  constexpr size_t kRanks = 8;
  Ranks ranks(kRanks, {.bytes_per_rank = 2 * kMinBytesPerRank, .boxes = 2});
  std::array<std::array<uint32_t, kRanks>, kRanks> sent{};
  std::array<std::array<uint32_t, kRanks>, kRanks> received{};
  for (size_t to = 0; to < kRanks; ++to) {
    ranks[to].on_message = [&, to](Endpoint& from, const Message& message) {
      const uint32_t number = received.at(*from.local_rank).at(to)++;
      ASSERT_EQ(message.head_as<uint32_t>(), number);
      ASSERT_TRUE(std::ranges::equal(message.body, pattern(number, message.body.size())));
    };
  }
  std::mt19937 random(1);
  for (size_t event = 0; event < 60'000; ++event) {
    const size_t from = random() % kRanks;
    const size_t to = (from + event / 5000 + random() % 2) % kRanks;
    uint32_t& number = sent.at(from).at(to);
    const size_t bytes = random() % 16 == 0 ? random() % 4097 : random() % 60;
    if (ranks[from].try_send(ranks[from].peer(to), number, pattern(number, bytes))) ++number;
    Rank& reader = ranks[random() % kRanks];
    if (reader.index() != event / 700 % kRanks) reader.node.poll();
  }
  uint32_t leases = 0;
  for (size_t rank = 0; rank < kRanks; ++rank) {
    ranks[rank].take_all();
    leases += ranks[rank].node.own_mailbox().leases[0];
  }
  EXPECT_EQ(received, sent);
  EXPECT_GT(leases, kRanks) << "the boxes did not change hands";
}

TEST(Boxes, FollowThePartnersThoughTheOldOnesAreAway) {
  constexpr size_t kPartners = 26;
  Ranks ranks(1 + 3 * kPartners, full_node());
  const auto talk_to_group = [&](size_t group, int rounds) {
    for (int round = 0; round < rounds; ++round) {
      for (size_t partner = 1; partner <= kPartners; ++partner) ranks.talk(0, group * kPartners + partner, 1);
    }
  };
  for (const size_t group : {0U, 1U, 2U, 0U}) {
    talk_to_group(group, 64);
    const uint64_t before = ranks[0].counters.list_sends;
    talk_to_group(group, 20);
    EXPECT_EQ(ranks[0].counters.list_sends, before) << "group " << group;
  }
}

TEST(Boxes, StayPutInALoopOverAllPeers) {
  Ranks ranks(64, full_node());
  for (int round = 0; round < 200; ++round) {
    for (size_t peer = 1; peer < ranks.size(); ++peer) ranks.talk(0, peer, 1);
  }
  EXPECT_GT(ranks[0].counters.box_sends, 180 * kDefaultBoxes);
  for (const auto& lease : ranks[0].node.own_mailbox().leases) EXPECT_EQ(lease, 0);
}

TEST(Boxes, OfIdleSendersCloseWhenAReaderHasTooMany) {
  Ranks ranks(10, {.boxes = 4});
  for (size_t sender = 1; sender < ranks.size(); ++sender) {
    ranks.talk(sender, 0, 40);
    EXPECT_TRUE(ranks[sender].peer(0).box_out.is_open());
  }
  int open = 0;
  for (size_t sender = 1; sender < ranks.size(); ++sender) {
    ranks[sender].take_all();
    open += ranks[sender].peer(0).box_out.is_open() ? 1 : 0;
  }
  EXPECT_EQ(open, 4);
}

TEST(Channel, AReplyUsesTheBlockOfTheMessageBeforeIt) {
  for (const uint32_t boxes : {0U, 1U}) {
    Ranks ranks(2, {.boxes = boxes});
    std::set<size_t> places;
    for (size_t turn = 0; turn < 200; ++turn) {
      Rank& from = ranks[turn % 2];
      Rank& to = ranks[1 - turn % 2];
      to.on_message = [&](Endpoint&, const Message& message) {
        EXPECT_TRUE(std::ranges::equal(message.body, pattern(turn, 3000)));
        places.insert(static_cast<size_t>(message.body.data() - to.node.collective_area(0).data()));
      };
      ASSERT_TRUE(from.try_send(from.peer(to.index()), NoHead{}, pattern(turn, 3000)));
      to.take_all();
    }
    // By the list, acks are taken only when the pool is empty, and until then a reader has nothing to swap.
    EXPECT_LE(places.size(), boxes == 0 ? 2 * ranks[0].node.plan().pool.blocks : 1);
  }
}

TEST(Channel, KnowsWhenAllHasBeenRead) {
  for (const uint32_t boxes : {0U, 1U}) {
    Ranks ranks(2, {.boxes = boxes});
    for (int round = 0; round < 10; ++round) {
      ASSERT_TRUE(ranks[0].try_send(ranks[0].peer(1), NoHead{}));
      EXPECT_FALSE(ranks[0].node.sender().has_read_all(ranks[0].peer(1)));
      ranks[1].take_all();
      EXPECT_TRUE(ranks[0].node.sender().has_read_all(ranks[0].peer(1)));
    }
  }
}

TEST(Channel, ALookFavoursNoSender) {
  Ranks ranks(4, {.boxes = 2});
  for (const size_t sender : {1U, 2U}) ranks.talk(sender, 0, 40);
  for (const size_t sender : {1U, 2U}) {
    for (int count = 0; count < 40; ++count)
      ASSERT_TRUE(ranks[sender].try_send(ranks[sender].peer(0), sender));
  }
  std::array<int, 3> taken{};
  const auto take = [&](const Message& message) { return ++taken.at(message.head_as<size_t>()) != 0; };
  for (int look = 0; look < 20; ++look) ASSERT_EQ(ranks[0].node.look_for(take), Found::wanted);
  EXPECT_EQ(taken, (std::array{0, 10, 10}));
  ASSERT_TRUE(ranks[3].try_send(ranks[3].peer(0), NoHead{}));
  EXPECT_EQ(ranks[0].node.look_for(take), Found::other);
}

// Some flood through a box and some through the list.
TEST(Channel, ServesFloodingSendersEvenly) {
  Ranks ranks(48, full_node());
  std::vector<int> served(ranks.size());
  ranks[0].on_message = [&](Endpoint& from, const Message&) { ++served[*from.local_rank]; };
  while (ranks[0].received < 100'000) {
    for (size_t sender = 1; sender < ranks.size(); ++sender) {
      ranks[sender].take_all();
      while (ranks[sender].try_send(ranks[sender].peer(0), NoHead{})) {
      }
    }
    for (int polls = 0; polls < 50; ++polls) ranks[0].node.poll();
  }
  const auto [least, most] = std::minmax_element(served.begin() + 1, served.end());
  EXPECT_LE(*most, 2.5 * *least);
}

// Rank 0 sends all that it can to ranks 2 and up, which do not read.
void fill_absent_peers(Ranks& ranks, size_t smallest) {
  const auto body = pattern(0, 4096);
  for (size_t absent = 2; absent < ranks.size(); ++absent) {
    for (size_t bytes = body.size(); bytes >= smallest; bytes /= 8) {
      while (ranks[0].try_send(ranks[0].peer(absent), NoHead{}, std::span(body).first(bytes))) {
      }
    }
  }
}

TEST(Channel, NoNumberOfAbsentPeersCutsARankOff) {
  Ranks ranks(64, full_node());
  fill_absent_peers(ranks, 8);
  ranks.talk(0, 1, 100);
  EXPECT_EQ(ranks[1].received, 100);
  EXPECT_NE(ranks[0].counters.pool_exhaustions, 0);
}

TEST(Channel, APostedMessageNeedsNoneOfTheRoomThatAbsentPeersHold) {
  for (const size_t smallest_held : {4096U, 64U}) {
    Ranks ranks(40, full_node());
    fill_absent_peers(ranks, smallest_held);
    std::vector<size_t> order;
    ranks[1].on_message = [&](Endpoint&, const Message& message) {
      order.push_back(message.head_as<size_t>());
      EXPECT_TRUE(std::ranges::equal(message.body, pattern(1, order.back())));
    };
    const std::vector<size_t> sizes{8192, 8, 5000, 100};
    for (const size_t bytes : sizes)
      ranks[0].node.backlog().post(ranks[0].peer(1), {Kind::btl, 0}, bytes, Priority::data,
                                   pattern(1, bytes));
    while (ranks[0].node.poll() + ranks[1].node.poll() != 0) {
    }
    EXPECT_EQ(order, sizes);
  }
}

TEST(Channel, PostedMessagesWaitForRoomAndOnlyControlOnesOvertake) {
  Ranks ranks(2, kSmallest);
  constexpr uint32_t kControl = UINT32_MAX;
  std::vector<uint32_t> order;
  ranks[1].on_message = [&](Endpoint&, const Message& message) {
    order.push_back(message.head_as<uint32_t>());
  };
  Backlog& backlog = ranks[0].node.backlog();
  for (uint32_t number = 0; number < 1000; ++number)
    backlog.post(ranks[0].peer(1), {Kind::btl, 0}, number, Priority::data);
  EXPECT_NE(ranks[0].counters.deferred_controls, 0);
  backlog.post(ranks[0].peer(1), {Kind::btl, 0}, kControl, Priority::control);
  ranks[1].take_all();
  EXPECT_EQ(order.back(), kControl) << "it waited for its sender to poll";
  order.pop_back();
  EXPECT_FALSE(ranks[0].try_send(ranks[0].peer(1), 1000U));
  while (ranks[0].node.poll() + ranks[1].node.poll() != 0) {
  }
  EXPECT_EQ(order.size(), 1000);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

struct Source final : RendezvousSend {
  explicit Source(size_t bytes) : data(pattern(bytes, bytes)) { cursor = Cursor(data.data()); }
  void on_send_complete() override {
    EXPECT_FALSE(std::exchange(is_complete, true));
    std::ranges::fill(data, std::byte{});  // As a program may.
  }
  RemoteBuffer buffer() { return {to_id(data.data()), to_id<RendezvousSend>(this)}; }

  std::vector<std::byte> data;
  bool is_complete = false;
};

struct Target final : RendezvousReceive {
  explicit Target(size_t bytes) : data(bytes) { cursor = Cursor(data.data()); }
  void on_received() override {
    EXPECT_FALSE(std::exchange(is_received, true));
    EXPECT_EQ(data, pattern(data.size(), data.size()));
  }

  std::vector<std::byte> data;
  bool is_received = false;
};

void pull_many_sizes(bool allows_cma, const char* node) {
  Ranks ranks(2, full_node(node), {.allows_cma = allows_cma});
  struct Offered {
    RemoteBuffer buffer;
    size_t bytes;
  };
  std::vector<size_t> sizes{1, 4095, 4097, 1'000'003};
  sizes.insert(sizes.end(), 30, 70'001);  // Enough for the selector to try each protocol.
  ranks.run([&](Rank& rank) {
    for (const size_t bytes : sizes) {
      if (rank.index() == 0) {
        Source source(bytes);
        rank.wait_until([&] { return rank.try_send(rank.peer(1), Offered{source.buffer(), bytes}); });
        rank.wait_until([&] { return source.is_complete; });
        rank.wait_until([&] { return rank.received != 0; });
        rank.received = 0;
        continue;
      }
      Target target(bytes);
      rank.on_message = [&](Endpoint& from, const Message& message) {
        rank.rendezvous.pull(from, message.head_as<Offered>().buffer, message.head_as<Offered>().bytes,
                             target);
      };
      rank.wait_until([&] { return target.is_received; });
      rank.node.backlog().post(rank.peer(0), {Kind::btl, 0}, NoHead{}, Priority::data);
    }
  });
  EXPECT_EQ(ranks[0].counters.single_copy_bytes + ranks[1].counters.single_copy_bytes != 0, allows_cma);
  if (!allows_cma) {
    EXPECT_NE(ranks[0].counters.streamed_bytes, 0);
  }
}

TEST(Rendezvous, MovesEverySizeByPipeline) { pull_many_sizes(false, "intel:128"); }
TEST(Cma, IsTriedByTheSelector) { pull_many_sizes(true, "intel:128"); }

// Each side polls so many times, and then one of them leaves MPI for good.
TEST(Cma, FinishesAPipelineForWhicheverSideLeaves) {
  for (const size_t stayer : {0U, 1U}) {
    for (const int polls : {0, 1, 2, 5, 20}) {
      SCOPED_TRACE(testing::Message() << "rank " << stayer << " stays after " << polls << " polls");
      Ranks ranks(2, full_node());
      Source source(1'000'000);
      Target target(source.data.size());
      ranks[1].rendezvous.pull(ranks[1].peer(0), source.buffer(), source.data.size(), target);
      for (int poll = 0; poll < polls; ++poll) ranks[0].node.poll(), ranks[1].node.poll();
      ranks[stayer].wait_until([&] { return stayer == 0 ? source.is_complete : target.is_received; });
      ranks[1 - stayer].wait_until([&] { return source.is_complete && target.is_received; });
      EXPECT_NE(ranks[0].counters.single_copy_bytes + ranks[1].counters.single_copy_bytes, 0);
      for (const size_t rank : {0U, 1U}) ranks[rank].take_all();  // What is left in flight must do no harm.
    }
  }
}

TEST(Cma, ServesMoreTransfersThanThereAreOffersWhileTheSenderIsAway) {
  Ranks ranks(2, full_node());
  std::list<Source> sources;
  std::list<Target> targets;
  for (size_t count = 0; count < 3 * Mailbox::kOffers; ++count) {
    ranks[1].rendezvous.pull(ranks[1].peer(0), sources.emplace_back(10'000).buffer(), 10'000,
                             targets.emplace_back(10'000));
  }
  ranks[1].node.poll_ready();
  EXPECT_TRUE(std::ranges::all_of(targets, &Target::is_received));
  ranks[0].node.poll_ready();
  EXPECT_TRUE(std::ranges::all_of(sources, &Source::is_complete));
  EXPECT_EQ(ranks[0].counters.pipelined_bytes, 0) << "it served a stale request";
}

TEST(Rendezvous, NeedsNoneOfTheRoomThatAbsentPeersHold) {
  Ranks ranks(40, full_node(), {.allows_cma = false});
  fill_absent_peers(ranks, 64);
  Source source(100'000);
  Target target(source.data.size());
  ranks[1].rendezvous.pull(ranks[1].peer(0), source.buffer(), source.data.size(), target);
  while (ranks[0].node.poll() + ranks[1].node.poll() != 0) {
  }
  EXPECT_TRUE(source.is_complete && target.is_received);
}

TEST(Cma, TellsThatAPeerHasDied) {
  Ranks ranks(1);
  ModexRecord child = ranks[0].node.record();
  child.pid = fork();
  if (child.pid == 0) _exit(pause());
  Cma cma;
  EXPECT_TRUE(cma.is_allowed(child));
  EXPECT_FALSE(cma.has_ended(child));
  kill(child.pid, SIGKILL);
  waitpid(child.pid, nullptr, 0);
  EXPECT_TRUE(cma.has_ended(child));
}

TEST(Cma, IsRefusedWhereThePidIsSomeoneElse) {
  Ranks ranks(2);
  ModexRecord impostor = ranks[0].node.record();
  EXPECT_TRUE(Cma().is_allowed(impostor));
  impostor.token_address = ranks[1].node.record().token_address;
  EXPECT_FALSE(Cma().is_allowed(impostor));
}

TEST(OtherJobs, KeepOrderAcrossSegmentsAndFreeThem) {
  Ranks parents(1, {}, {.job = 1});
  Ranks children(2, {}, {.job = 2});
  Rank& parent = parents[0];
  Rank& child = children[1];
  const uint64_t parent_bytes = parent.counters.segment_bytes;
  const uint64_t child_bytes = child.counters.segment_bytes;
  Endpoint& to_child = parent.node.peer_of_other_job(child.node.record());
  Endpoint& to_parent = child.node.peer_of_other_job(parent.node.record());
  uint32_t next = 0;
  child.on_message = [&](Endpoint& from, const Message& message) {
    EXPECT_EQ(&from, &to_parent);
    EXPECT_EQ(message.head_as<uint32_t>(), next++);
  };

  for (uint32_t round = 0; round < 3; ++round) {
    for (uint32_t number = 0; number < 5000; ++number)
      parent.node.backlog().post(to_child, {Kind::btl, 0}, round * 5000 + number, Priority::data);
    EXPECT_GT(parent.counters.segment_bytes, parent_bytes);
    while (next < (round + 1) * 5000 ||
           parent.counters.segment_bytes + child.counters.segment_bytes != parent_bytes + child_bytes) {
      parent.node.poll();
      child.node.poll();
    }
  }
  EXPECT_GE(parent.counters.guest_links, 3);
}

TEST(Waiter, ProvesADeadlockOnlyWhileItLasts) {
  Ranks ranks(3);
  std::atomic<bool> is_over = false;
  ranks.run([&](Rank& rank) {
    if (rank.index() != 2)
      return rank.waiter.wait_until(Awaited{rank.index() == 0 ? 1U : 0U}, [&] { return is_over.load(); });
    std::vector<bool> involved;
    while ((involved = find_deadlock(ranks[0].node)).empty()) std::this_thread::sleep_for(1ms);
    EXPECT_EQ(involved, (std::vector{true, true, false}));
    EXPECT_TRUE(find_deadlock(rank.node).empty());
    is_over = true;
    EXPECT_TRUE(rank.try_send(rank.peer(0), NoHead{}) && rank.try_send(rank.peer(1), NoHead{}));
  });
  EXPECT_TRUE(find_deadlock(ranks[0].node).empty());
  EXPECT_NE(ranks[0].counters.naps, 0);
}

}  // namespace
}  // namespace sm_ll::test
