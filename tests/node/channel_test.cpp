// Messages, rendezvous copies, guests, the board and waiting, between threads.
#include <algorithm>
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

TEST(Channel, KeepsOrderPastTheRangeOfItsStamps) {
  Ranks ranks(2, kSmallest);
  uint32_t next = 0;
  ranks[1].on_message = [&](Endpoint&, const Message& message) {
    ASSERT_EQ(message.head_as<uint32_t>(), next++);
  };
  uint32_t sent = 0;
  while (ranks[0].counters.list_sends < 70'000) {
    while (ranks[0].try_send(ranks[0].peer(1), sent)) ++sent;
    while (ranks[1].node.poll() != 0) {
    }
  }
  EXPECT_EQ(next, sent);
  EXPECT_GT(ranks[0].counters.box_sends, 70'000);
}

TEST(Channel, AReplyUsesTheTrayOfTheMessageBeforeIt) {
  Ranks ranks(2);
  std::array<std::vector<size_t>, 2> places;
  const auto send_and_deliver = [&](size_t from, size_t count) {
    Rank& to = ranks[1 - from];
    places.at(1 - from).clear();
    to.on_message = [&](Endpoint&, const Message& message) {
      EXPECT_TRUE(std::ranges::equal(message.body, pattern(message.head_as<size_t>(), 1000)));
      if (message.label.carriage() == Carriage::on_tray)
        places.at(1 - from).push_back(static_cast<size_t>(message.body.data() - to.node.home().at(0)));
    };
    for (size_t index = 0; index < count; ++index)
      ASSERT_TRUE(ranks[from].try_send(ranks[from].peer(1 - from), index, pattern(index, 1000)));
    while (to.node.poll() != 0) {
    }
  };
  const size_t trays = ranks[0].node.home().layout().box_trays;
  send_and_deliver(1, 1);  // Claims the box.
  send_and_deliver(0, 100);
  EXPECT_EQ(places[1].size(), trays);
  send_and_deliver(1, 100);
  ASSERT_EQ(places[0].size(), 2 * trays);
  EXPECT_EQ(places[0].front(), places[1].back());
  EXPECT_EQ(std::set(places[0].begin(), places[0].end()).size(), 2 * trays);
}

TEST(Channel, KnowsWhenAMessageHasBeenReadThoughLaterOnesHaveNot) {
  for (const uint32_t boxes : {0U, 1U}) {
    Ranks ranks(2, {.boxes = boxes});
    ranks[1].on_message = [](Endpoint&, const Message&) {};
    Link& link = *ranks[0].peer(1).link;
    ASSERT_TRUE(ranks[0].try_send(ranks[0].peer(1), NoHead{}));
    for (int round = 0; round < 10; ++round) {
      const uint32_t mark = link.mark();
      ASSERT_TRUE(ranks[0].try_send(ranks[0].peer(1), NoHead{}));
      EXPECT_FALSE(link.has_read(mark));
      ASSERT_EQ(ranks[1].node.poll(), 1);
      EXPECT_TRUE(link.has_read(mark));
    }
  }
}

TEST(Channel, ALookFavoursNoSender) {
  Ranks ranks(4, {.boxes = 2});
  ranks[0].on_message = [](Endpoint&, const Message&) {};
  const auto send_from = [&](size_t sender) {
    for (int count = 0; count < 40; ++count)
      ASSERT_TRUE(ranks[sender].try_send(ranks[sender].peer(0), sender));
  };
  for (const size_t sender : {1U, 2U}) send_from(sender);  // They claim both boxes.
  while (ranks[0].node.poll() != 0) {
  }
  for (const size_t sender : {1U, 2U}) send_from(sender);
  std::array<int, 3> taken{};
  const auto take = [&](const Message& message) { return ++taken.at(message.head_as<size_t>()) != 0; };
  for (int look = 0; look < 20; ++look) ASSERT_EQ(ranks[0].node.look_for(take), Found::wanted);
  EXPECT_EQ(taken, (std::array{0, 10, 10}));
  send_from(3);
  EXPECT_EQ(ranks[0].node.look_for(take), Found::other);
}

TEST(Channel, PeersThatStopReadingLeaveRoomForOthers) {
  Ranks ranks(4, {.bytes_per_rank = size_t{256} << 10, .boxes = 0});
  const auto body = pattern(0, 4096);
  for (const size_t absent : {1U, 2U}) {
    while (ranks[0].try_send(ranks[0].peer(absent), NoHead{}, body)) {
    }
  }
  EXPECT_EQ(ranks[0].counters.pool_exhaustions, 2);
  int received = 0;
  ranks[3].on_message = [&](Endpoint&, const Message&) { ++received; };
  for (int sent = 0; sent < 100; ++sent) {
    ASSERT_TRUE(ranks[0].try_send(ranks[0].peer(3), NoHead{}, body));
    ranks[3].node.poll();
  }
  EXPECT_EQ(received, 100);
  EXPECT_NE(ranks[0].counters.ack_drains, 0);
}

TEST(Channel, PostedMessagesWaitForRoomAndAreNotOvertaken) {
  Ranks ranks(2, kSmallest);
  uint32_t next = 0;
  ranks[1].on_message = [&](Endpoint&, const Message& message) {
    ASSERT_EQ(message.head_as<uint32_t>(), next++);
  };
  for (uint32_t number = 0; number < 1000; ++number)
    ranks[0].node.post(ranks[0].peer(1), {Kind::btl, 0}, number);
  EXPECT_NE(ranks[0].counters.deferred_controls, 0);
  ranks[1].node.poll();
  EXPECT_FALSE(ranks[0].try_send(ranks[0].peer(1), 1000U));
  while (ranks[0].node.poll() + ranks[1].node.poll() != 0) {
  }
  EXPECT_EQ(next, 1000);
}

struct Source final : RendezvousSend {
  void on_send_complete() override { is_taken = true; }
  bool is_taken = false;
};

struct Target final : RendezvousReceive {
  void on_received() override { is_pulled = true; }
  bool is_pulled = false;
};

void pull_many_sizes(bool allows_cma, const NodeSettings& settings = {}) {
  Ranks ranks(2, settings, {.allows_cma = allows_cma});
  ranks[0].peer(1).link->distance.assume(false);
  ranks[1].peer(0).link->distance.assume(false);
  struct Offered {
    RemoteBuffer buffer;
    size_t bytes;
  };
  std::vector<size_t> sizes{1, 4095, 4097, 1'000'003};
  sizes.insert(sizes.end(), 30, 70'001);  // Enough for the tuner to try each method.
  ranks.run([&](Rank& rank) {
    for (const size_t bytes : sizes) {
      std::vector<std::byte> data = rank.index() == 0 ? pattern(bytes, bytes) : std::vector<std::byte>(bytes);
      if (rank.index() == 0) {
        Source source;
        source.cursor = Cursor(data.data());
        EXPECT_TRUE(rank.try_send(rank.peer(1),
                                  Offered{{to_id(data.data()), to_id<RendezvousSend>(&source)}, bytes}));
        rank.wait_until([&] { return source.is_taken; });
        continue;
      }
      Target target;
      target.cursor = Cursor(data.data());
      rank.on_message = [&](Endpoint& from, const Message& message) {
        rank.rendezvous.pull(from, message.head_as<Offered>().buffer, message.head_as<Offered>().bytes,
                             target);
      };
      rank.wait_until([&] { return target.is_pulled; });
      EXPECT_EQ(data, pattern(bytes, bytes));
    }
  });
  if (!allows_cma) {
    EXPECT_EQ(ranks[1].counters.single_copy_bytes, 0);
    EXPECT_NE(ranks[0].counters.streamed_bytes, 0);
  } else if (settings.boxes == 0) {
    EXPECT_NE(ranks[1].counters.single_copy_bytes, 0);
  }
}

TEST(Rendezvous, MovesEverySizeByPipeline) { pull_many_sizes(false); }
TEST(Cma, MovesEverySize) { pull_many_sizes(true); }

// With a box, cores that share a cache never ask the tuner.
TEST(Cma, IsTriedByTheTuner) { pull_many_sizes(true, {.boxes = 0}); }

TEST(Cma, TakesOverFromASenderThatIsAway) {
  Ranks ranks(2);
  const auto data = pattern(1, 100'000);
  std::vector<std::byte> copy(data.size());
  Target target;
  target.cursor = Cursor(copy.data());
  ranks[1].rendezvous.pull(ranks[1].peer(0), {.address = to_id(data.data())}, data.size(), target);
  ranks[1].wait_until([&] { return target.is_pulled; });
  EXPECT_EQ(copy, data);
  EXPECT_EQ(ranks[1].counters.single_copy_bytes, data.size());

  while (ranks[0].node.poll() != 0) {
  }
  EXPECT_EQ(ranks[0].counters.pipelined_bytes + ranks[0].counters.single_copy_bytes, 0)
      << "it served a stale request";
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
      parent.node.post(to_child, {Kind::btl, 0}, round * 5000 + number);
    EXPECT_GT(parent.counters.segment_bytes, parent_bytes);
    while (next < (round + 1) * 5000 ||
           parent.counters.segment_bytes + child.counters.segment_bytes != parent_bytes + child_bytes) {
      parent.node.poll();
      child.node.poll();
    }
  }
  EXPECT_GE(parent.counters.guest_links, 3);
}

// More communicators than shelves take turns, with notices small and large.
TEST(Board, ServesMoreKeysThanShelves) {
  Ranks ranks(3, kSmallest);
  ranks.run([&](Rank& rank) {
    Board board(rank.node.home());
    const std::array<uint16_t, 2> readers{1, 2};
    std::array<uint64_t, 2 * Layout::kShelves> steps{};
    std::mt19937 random(1);
    for (size_t call = 0; call < 3000; ++call) {
      const uint64_t key = 1 + (call / 5 + random() % 2) % steps.size();
      const uint64_t step = ++steps.at(key - 1);
      const auto data = pattern(call, random() % (board.largest_notice() + 1) >> random() % 8);
      if (rank.index() == 0) {
        Board::Draft draft;
        rank.wait_until(
            [&] { return (draft = board.open(key, step, data.size(), readers)).notice != nullptr; });
        std::ranges::copy(data, draft.data);
        board.publish(draft, step, readers);
      } else {
        Board::Reading reading;
        rank.wait_until([&] { return board.look(0, key, step, reading); });
        EXPECT_TRUE(std::ranges::equal(reading.data, data));
        reading.sign();
      }
    }
  });
}

TEST(Board, StopsAWriterThatNobodyReads) {
  Ranks ranks(2);
  Board board(ranks[0].node.home());
  const std::array<uint16_t, 1> readers{1};
  uint64_t step = 1;
  while (board.open(1, step, 8, readers).notice != nullptr) ++step;
  EXPECT_EQ(step - 1, 64);
}

TEST(Waiter, ProvesADeadlockOnlyWhileItLasts) {
  Ranks ranks(3);
  std::atomic<bool> is_over = false;
  ranks.run([&](Rank& rank) {
    rank.on_message = [](Endpoint&, const Message&) {};
    if (rank.index() != 2)
      return rank.waiter.wait_until(Awaited{rank.index() == 0 ? 1U : 0U}, [&] { return is_over.load(); });
    std::vector<bool> involved;
    while ((involved = find_deadlock(ranks[0].node.home())).empty()) std::this_thread::sleep_for(1ms);
    EXPECT_EQ(involved, (std::vector{true, true, false}));
    EXPECT_TRUE(find_deadlock(rank.node.home()).empty());
    is_over = true;
    EXPECT_TRUE(rank.try_send(rank.peer(0), NoHead{}) && rank.try_send(rank.peer(1), NoHead{}));
  });
  EXPECT_TRUE(find_deadlock(ranks[0].node.home()).empty());
  EXPECT_NE(ranks[0].counters.naps, 0);
}

}  // namespace
}  // namespace sm_ll::test
