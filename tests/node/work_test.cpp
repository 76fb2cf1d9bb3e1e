// Counts of work, which need no cores: the ranks of a made-up node are polled in turn by one thread.
// Each test prints its counts, and pins how they grow with the number of ranks.
#include <deque>
#include <iostream>

#include "pml_sm/send.hpp"
#include "tests/node/ranks.hpp"
#include "tests/node/shared_lines.hpp"

namespace sm_ll::test {
namespace {

class Work : public testing::TestWithParam<uint32_t> {
 protected:
  SharedLines lines_of(size_t rank, const std::function<void()>& work) {
    const auto* start = reinterpret_cast<const std::byte*>(&ranks_[rank].peer(0).mailbox());
    return count_lines({start, ranks_[rank].node.plan().total_bytes()}, work);
  }

  void print(const char* what, double count) const {
    std::cout << size_ << " ranks: " << what << ": " << count << '\n';
  }

  const uint32_t size_ = GetParam();
  Ranks ranks_{size_, {.made_up_node = MadeUpNode{{}, size_}}};
};

TEST_P(Work, APollCostsTheSameHoweverManyPeersHaveSent) {
  for (size_t sender = 1; sender < size_; ++sender) ranks_.talk(sender, 0, 20);
  for (int poll = 0; poll < 3000; ++poll) ranks_[0].node.poll();
  const SharedLines lines = lines_of(0, [&] { ranks_[0].node.poll(); });
  print("lines read by an idle poll", static_cast<double>(lines.read));
  EXPECT_EQ(lines.read, 2);  // The list's head, and one idle box.
  EXPECT_EQ(lines.written, 0);
}

TEST_P(Work, ASmallMessageWritesOneLineOnEachSide) {
  const size_t last = size_ - 1;
  for (size_t other = 1; other < std::min<size_t>(last, 27); ++other) {
    ranks_.talk(other, last, 100);
    ranks_.talk(0, other, 100);
  }
  ranks_.talk(0, last, 101);
  for (int poll = 0; poll < 3000; ++poll) ranks_[last].node.poll();
  ranks_[0].try_send(ranks_[0].peer(last), NoHead{});
  while (ranks_[last].node.poll() == 0) {
  }
  ranks_.talk(last, 0, 1);

  const SharedLines sent = lines_of(0, [&] { ranks_[0].try_send(ranks_[0].peer(last), uint64_t{1}); });
  const SharedLines received = lines_of(last, [&] { ASSERT_EQ(ranks_[last].node.poll(), 1); });
  print("lines read to send 8 bytes", static_cast<double>(sent.read));
  print("lines read to receive them", static_cast<double>(received.read));
  EXPECT_EQ(sent.written, 1);      // The cell.
  EXPECT_LE(sent.read, 2);         // The doorbell, and once a lap the credit.
  EXPECT_EQ(received.written, 1);  // The credit.
  EXPECT_LE(received.read, 5);     // An idle poll's two, the cell, the lease and the doorbell.
}

struct Send final : lane::Send {
  void on_send_complete() override { is_complete = true; }
  bool is_complete = false;
};

// Takes the lane's messages, as if their receives were posted.
class Sink final : public Handler, private RendezvousReceive {
 public:
  explicit Sink(Rank& rank) : rank_(rank) { rank.node.listen(Kind::lane, *this); }

 private:
  void receive(Endpoint& from, const Message& message) override {
    if (lane::Tag{message.label.tag()} != lane::Tag::rts) return;
    const auto rts = message.head_as<lane::Rts>();
    cursor = Cursor(buffer_.data());
    rank_.rendezvous.pull(from, rts.buffer(), rts.bytes, *this);  // By CMA, so at once.
  }
  void on_received() override {}

  Rank& rank_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(16384);
};

TEST_P(Work, SendsToAllPeersFollowTheTrafficThoughThePoolRunsOut) {
  std::deque<Sink> sinks;
  for (size_t rank = 0; rank < size_; ++rank) sinks.emplace_back(ranks_[rank]);
  const auto data = pattern(0, 16384);
  const size_t senders = 16;
  for (const size_t bytes : {2048U, 16384U}) {
    std::deque<Send> sends;
    for (size_t rank = 0; rank < senders; ++rank) {
      ranks_[rank].counters = {.segment_bytes = ranks_[rank].counters.segment_bytes};
      for (size_t step = 1; step < size_; ++step) {
        sends.emplace_back().cursor = Cursor(data.data());
        sends.back().start(ranks_[rank].node, ranks_[rank].peer((rank + step) % size_), {}, bytes, false);
      }
    }
    size_t polls = 0;
    for (; !std::ranges::all_of(sends, &Send::is_complete); ++polls) {
      for (size_t rank = 0; rank < size_; ++rank) ranks_[rank].node.poll();
    }
    const Counters& counted = ranks_[0].counters;
    const double refused = static_cast<double>(counted.pool_exhaustions) / (size_ - 1);
    const double pieces = static_cast<double>(counted.box_sends + counted.list_sends) / (size_ - 1);
    print(bytes == 2048 ? "2 KiB, refused attempts a message" : "16 KiB, refused attempts a message",
          refused);
    print("pieces and control messages a message", pieces);
    print("polls a rank", static_cast<double>(polls));
    EXPECT_LE(refused, 1);
    EXPECT_LE(pieces, 3);
    EXPECT_LE(polls, 2 * size_);
  }
}

TEST_P(Work, ABacklogToAbsentPeersCostsNoAttempts) {
  std::deque<Send> sends;
  for (size_t peer = 1; peer < size_; ++peer) {
    while (!ranks_[0].peer(peer).is_backlogged)
      sends.emplace_back().start(ranks_[0].node, ranks_[0].peer(peer), {}, 0, false);
  }
  ranks_[0].take_all();
  const uint64_t refused = ranks_[0].counters.pool_exhaustions;
  const SharedLines lines = lines_of(0, [&] { ranks_[0].node.poll(); });
  print("lines read by a poll with a backlog to every peer", static_cast<double>(lines.read));
  EXPECT_LE(lines.read, 2 + kDefaultBoxes);  // The heads of both lists, and the credits.
  EXPECT_EQ(ranks_[0].counters.pool_exhaustions, refused);
}

INSTANTIATE_TEST_SUITE_P(Ranks, Work, testing::Values(16, 64, 256));

}  // namespace
}  // namespace sm_ll::test
