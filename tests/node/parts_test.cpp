// The parts that need no second rank.
#include <algorithm>
#include <numeric>
#include <random>
#include <set>

#include "channel/copy/strided_packer.hpp"
#include "pml_sm/match_queue.hpp"
#include "tests/node/ranks.hpp"

namespace sm_ll::test {
namespace {

TEST(Plan, StaysInTheBudgetAndKeepsTheEagerLimit) {
  for (const uint32_t ranks : {1U, 2U, 3U, 15U, 16U, 17U, 63U, 64U, 65U, 129U, 256U, 1000U, kMaxLocalRanks}) {
    for (const size_t budget : {kMinBytesPerRank, size_t{100'001}, size_t{0}, kMaxBytesPerRank}) {
      for (const uint32_t boxes : {0U, 1U, kDefaultBoxes, kMaxBoxes}) {
        for (const uint32_t page_bytes : {4096U, 65536U}) {
          SCOPED_TRACE(testing::Message()
                       << ranks << " ranks, " << budget << " bytes, " << boxes << " boxes");
          const Processor processor{Vendor::arm, page_bytes};
          const Plan plan(
              {.ranks = ranks, .processor = processor, .fast_boxes = boxes, .bytes_per_rank = budget});
          EXPECT_LE(plan.total_bytes(), ranks * (budget != 0 ? budget : 1 << 20));
          EXPECT_EQ(plan.share_bytes % page_bytes, 0);
          EXPECT_LE(plan.collective_area_at(0) + plan.collective_bytes, plan.pool_at(0));
          EXPECT_LE(plan.pool_at(0) + plan.pool.bytes(), plan.share_at(1));
          EXPECT_GE(plan.pool.fragments * 3 / 4, budget != 0 ? 48 : ranks);
          EXPECT_GE(plan.pool.block_bytes, 4096);
          EXPECT_GE(plan.max_eager_bytes, 4096);
          // A segment to another job must take any message that the BTL was told it may send.
          const Plan other_job(
              {.ranks = 2, .senders = 1, .processor = processor, .bytes_per_rank = plan.share_bytes});
          EXPECT_EQ(other_job.pool.block_bytes, plan.pool.block_bytes);
        }
      }
    }
  }
}

TEST(Plan, GivesEveryRankCountTheSameBudgetAndProtocols) {
  for (const uint32_t ranks : {2U, 16U, 128U, 256U}) {
    const Plan plan({.ranks = ranks});
    EXPECT_EQ(plan.share_bytes, 448 << 10);
    EXPECT_EQ(plan.max_eager_bytes, 64 << 10);
    EXPECT_EQ(plan.boxes, std::min(ranks - 1, 32U));
  }
  EXPECT_THROW(Plan({.ranks = kMaxLocalRanks + 1}), std::runtime_error);
}

TEST(Plan, TakesRanksBoundToASocketForApart) {
  const Plan plan({.ranks = 5}, {{0, 0, -1}, {0, 0, -1}, {0, 0, 3}, {0, 0, 3}, {1, 1, 9}});
  EXPECT_FALSE(plan.between(0, 1).shares_cache);
  EXPECT_TRUE(plan.between(0, 1).swaps_blocks);
  EXPECT_TRUE(plan.between(2, 3).shares_cache);
  EXPECT_FALSE(plan.between(3, 4).shares_cache);
  EXPECT_FALSE(plan.between(3, 4).swaps_blocks);
}

TEST(Plan, PutsEachMailboxOnItsOwnersNumaNode) {
  std::vector<std::span<std::byte>> placed;
  Ranks ranks(3, {.place = [&](std::span<std::byte> memory, int32_t) { placed.push_back(memory); }});
  ASSERT_EQ(placed.size(), 3);
  for (size_t rank = 0; rank < 3; ++rank)
    EXPECT_EQ(static_cast<void*>(&ranks[0].peer(rank).mailbox()), placed[rank].data());
}

TEST(Plan, ObeysTheUsersWordOnOversubscription) {
  EXPECT_TRUE(Ranks(1, {.is_oversubscribed = true})[0].node.is_oversubscribed());
  EXPECT_FALSE(Ranks(CPU_SETSIZE / 16, {.is_oversubscribed = false})[0].node.is_oversubscribed());
}

TEST(MadeUpNode, RefusesOtherNames) {
  for (const char* name : {"", "amd", "amd:", "amd:0", "amd:12x", "power:128"})
    EXPECT_THROW(MadeUpNode::parse(name), std::runtime_error) << name;
}

TEST(FastBox, TakesAMessageForReadHoweverFarThePositionHasMovedOn) {
  const auto box = std::make_unique<FastBox<>>();
  BoxWriter<> writer(*box);
  ASSERT_TRUE(writer.reserve(0));
  writer.publish({0, 0, 0, 0}, 0, false);
  EXPECT_TRUE(writer.is_unread(0));
  for (const uint32_t behind : {1U, 1U << 30, (1U << 31) + 1, UINT32_MAX - 2})
    EXPECT_FALSE(writer.is_unread(-behind));
}

TEST(LineMap, NeverHandsOutALineTwice) {
  LineMap map(256);
  std::vector<bool> is_taken(256);
  std::vector<std::pair<size_t, size_t>> runs;
  std::mt19937 random(1);
  for (int turn = 0; turn < 20'000; ++turn) {
    const size_t count = 1 + (random() % 64 >> random() % 4);
    if (const std::optional<size_t> first = map.find(count)) {
      map.take(*first, count);
      runs.emplace_back(*first, count);
      for (size_t line = *first; line < *first + count; ++line) {
        ASSERT_FALSE(is_taken.at(line));
        is_taken.at(line) = true;
      }
      continue;
    }
    ASSERT_FALSE(runs.empty());
    std::swap(runs[random() % runs.size()], runs.back());
    map.give_back(runs.back().first, runs.back().second);
    std::fill_n(is_taken.begin() + static_cast<ptrdiff_t>(runs.back().first), runs.back().second, false);
    runs.pop_back();
  }
}

TEST(Segment, NamesTheBytesThatItCannotGet) {
  try {
    Segment::create(size_t{1} << 62);
    FAIL();
  } catch (const std::runtime_error& error) {
    EXPECT_NE(std::string(error.what()).find("4611686018427387904 bytes"), std::string::npos) << error.what();
  }
}

TEST(Copy, IsExactAtEverySizeAndAlignment) {
  const auto data = pattern(1, 400);
  for (const auto copy : {copy_streaming, +[](std::byte* to, const std::byte* from, size_t bytes) {
                            copy_bytes(to, from, bytes);
                          }}) {
    for (size_t bytes = 0; bytes < 300; ++bytes) {
      for (size_t shift = 0; shift < 64; shift += 7) {
        std::vector<std::byte> target(400);
        std::vector<std::byte> expected(400);
        copy(target.data() + shift, data.data() + 3, bytes);
        std::copy_n(data.data() + 3, bytes, expected.data() + shift);
        ASSERT_EQ(target, expected);
      }
    }
  }
}

TEST(Copy, LongOnesAreExactThoughTheyHandTheSourceBack) {
  use_own_copy_loops(true);
  const auto data = pattern(1, 1000);
  for (const auto copy : {copy_long, copy_and_hand_back}) {
    for (size_t bytes = tuning::kMinLongCopy; bytes < 900; ++bytes) {
      for (size_t shift = 0; shift < 64; ++shift) {
        std::vector<std::byte> source = data;
        std::vector<std::byte> target(1000);
        std::vector<std::byte> expected(1000);
        copy(target.data() + shift, source.data() + 3, bytes, bytes % 2 == 0 ? nullptr : data.data());
        std::copy_n(data.data() + 3, bytes, expected.data() + shift);
        ASSERT_EQ(target, expected);
        std::copy_n(data.data() + 3, bytes, source.data() + 3);
        ASSERT_EQ(source, data);
      }
    }
  }
}

TEST(StridedPacker, AgreesWithAPlainLoopHoweverItIsCut) {
  std::mt19937 random(1);
  for (const size_t width : {1U, 4U, 8U, 12U, 16U, 64U, 100U}) {
    for (const ptrdiff_t direction : {1, -1}) {
      std::vector<std::byte> memory = pattern(width, 20'000);
      std::vector<std::byte> restored(memory.size());
      const ptrdiff_t stride = direction * static_cast<ptrdiff_t>(width + 5);
      std::vector<size_t> places;
      for (ptrdiff_t block = 0; block < 35; ++block) {
        for (size_t byte = 0; byte < width; ++byte)
          places.push_back(static_cast<size_t>(5000 + block / 7 * 1000 + block % 7 * stride) + byte);
      }

      StridedPacker packer({memory.data() + 5000, width, 7, stride, 1000});
      StridedPacker unpacker({restored.data() + 5000, width, 7, stride, 1000});
      std::vector<std::byte> packed(places.size());
      for (size_t at = 0, bytes = 0; at < packed.size(); at += bytes) {
        bytes = std::min<size_t>(random() % (9 * width), packed.size() - at);
        packer.pack(packed.data() + at, bytes);
        unpacker.unpack(packed.data() + at, bytes);
      }
      std::vector<std::byte> expected(memory.size());
      for (size_t index = 0; index < places.size(); ++index) {
        ASSERT_EQ(packed[index], memory[places[index]]);
        expected[places[index]] = memory[places[index]];
      }
      EXPECT_EQ(restored, expected);
    }
  }
}

// The receiver does half the work of a pipeline.
void record(ProtocolSelector& tuner, Protocol method, Clock::duration work) {
  tuner.record({method, 1 << 20, 1 << 20, method == Protocol::pipeline ? work / 2 : work});
}

TEST(ProtocolSelector, FollowsTheFasterMethodAsItChanges) {
  ProtocolSelector tuner;
  for (const Protocol faster : {Protocol::cma, Protocol::pipeline, Protocol::cma}) {
    int chosen = 0;
    for (int transfer = 0; transfer < 3000; ++transfer) {
      const Protocol method = tuner.choose(1 << 20);
      record(tuner, method, method == faster ? 50us : 100us);
      chosen += method == faster ? 1 : 0;
    }
    EXPECT_GT(chosen, 2900);
  }
}

TEST(ProtocolSelector, LeavesAMethodSoonAfterItHasBecomeSlow) {
  ProtocolSelector tuner;
  const auto count_single_copies = [&](int transfers, Clock::duration single_copy) {
    int chosen = 0;
    for (int transfer = 0; transfer < transfers; ++transfer) {
      const Protocol method = tuner.choose(1 << 20);
      record(tuner, method, method == Protocol::cma ? single_copy : 100us);
      chosen += method == Protocol::cma ? 1 : 0;
    }
    return chosen;
  };
  EXPECT_GT(count_single_copies(100, 30us), 80);
  EXPECT_LT(count_single_copies(100, 400us), 10);
}

template <bool kHoldsReceives>
void match_like_a_plain_search() {
  std::mt19937 random(1);
  const auto draw = [&](bool is_receive) {
    const auto field = [&] {
      return is_receive && random() % 8 == 0 ? lane::kAny : static_cast<int32_t>(random() % 12);
    };
    return lane::Pattern{field(), field()};
  };
  lane::MatchQueue<lane::Matchable, kHoldsReceives> queue;
  std::list<lane::Matchable> model;
  for (int turn = 0; turn < 30'000; ++turn) {
    if (random() % 100 < (turn % 2000 < 1000 ? 70U : 20U)) {
      model.emplace_back().pattern = draw(kHoldsReceives);
      queue.push(model.back());
      continue;
    }
    const lane::Pattern wanted = draw(!kHoldsReceives);
    const auto oldest = std::ranges::find_if(model, [&](const lane::Matchable& entry) {
      return kHoldsReceives ? entry.pattern.accepts(wanted) : wanted.accepts(entry.pattern);
    });
    ASSERT_EQ(queue.find(wanted), oldest == model.end() ? nullptr : &*oldest);
    if (oldest == model.end()) continue;
    queue.remove(*oldest);
    model.erase(oldest);
  }
}

TEST(MatchQueue, FindsTheOldestReceive) { match_like_a_plain_search<true>(); }
TEST(MatchQueue, FindsTheOldestMessage) { match_like_a_plain_search<false>(); }

}  // namespace
}  // namespace sm_ll::test
