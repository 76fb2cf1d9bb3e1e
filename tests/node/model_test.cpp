// The lock-free structures under a weak-memory model checker.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <span>

#include "queues/biased_lock.hpp"
#include "queues/collective_slot.hpp"
#include "queues/doorbell.hpp"
#include "queues/fast_box.hpp"
#include "queues/linked_queue.hpp"
#include "queues/offer.hpp"
#include "queues/pair_order.hpp"
#include "tests/node/checked_memory.hpp"

namespace sm_ll::model {
namespace {

using Memory = CheckedMemory;
constexpr unsigned kIterations = 30'000;

template <class Done>
void await(Done&& done) {
  while (!done()) rl::yield(1, RL_INFO);
}

// Two senders with one fragment each and a spare, which come back through their ack lists and go out again.
struct FragmentsAndAcks : rl::test_suite<FragmentsAndAcks, 3> {
  static constexpr int kEach = 3;
  struct Element {
    QueueLink<Memory> next;
    rl::var<int> value;
  };
  std::array<Element, 5> elements;  // 1 and 3 belong to sender 0; 2 and 4 to sender 1.
  QueueEnds<Memory> fragments;
  std::array<QueueEnds<Memory>, 2> acks;

  Element& at(Offset offset) { return elements.at(static_cast<size_t>(offset)); }

  void thread(unsigned index) {
    const auto link_at = [this](Offset offset) -> QueueLink<Memory>& { return at(offset).next; };
    QueueConsumer<Memory> queue(index == 2 ? fragments : acks.at(index));
    const auto pop = [&] {
      Offset offset = Offset::none;
      await([&] { return (offset = queue.pop(link_at)) != Offset::none; });
      return offset;
    };
    if (index < 2) {
      for (int sent = 0; sent < kEach; ++sent) {
        const Offset offset = sent < 2 ? Offset{index + 1 + 2 * static_cast<unsigned>(sent)} : pop();
        at(offset).value(RL_INFO) = sent;
        fragments.push(offset, link_at);
      }
      return;
    }
    std::array<int, 2> expected{};
    for (int received = 0; received < 2 * kEach; ++received) {
      const Offset offset = pop();
      const size_t sender = (static_cast<size_t>(offset) - 1) % 2;
      RL_ASSERT(at(offset).value(RL_INFO) == expected.at(sender)++);
      acks.at(sender).push(offset, link_at);
    }
  }
};

using SmallBox = FastBox<Memory, 2>;
using Writer = BoxWriter<Memory, SmallBox>;
using Reader = BoxReader<Memory, SmallBox>;

// Messages that take half a cell or a whole one, for more than two laps, each with a block that the reader
// swaps for one of its own. Before that another box changes hands while its old reader looks.
struct Box : rl::test_suite<Box, 2> {
  static constexpr std::array<uint16_t, 7> kSizes{8, 8, 8, 40, 0, 40, 8};
  SmallBox box;
  SmallBox::Lease lease;
  std::array<rl::var<size_t>, SmallBox::kHalves> halves;  // What they hold.
  std::array<rl::var<size_t>, 2 * kSizes.size()> blocks;  // The writer's, then the reader's.

  template <class Visit>
  void each_half(const std::byte* data, size_t bytes, Visit&& visit) {
    size_t half = 0;
    while (data != box.halves.at(half).data) ++half;
    visit(halves.at(half));
    if (bytes > kHalfCellDataBytes) visit(halves.at(half + 1));
  }

  Writer writer{box};
  SmallBox old_box;
  SmallBox::Lease old_lease;

  void thread(unsigned index) { index == 0 ? write() : read(); }

  void write() {
    Writer::end_lease(old_lease);
    old_box.halves[0].stamp.store(1, std::memory_order_relaxed);  // Data that looks like a stamp.

    for (size_t message = 0; message < kSizes.size(); ++message) {
      const uint16_t bytes = kSizes.at(message);
      await([&] { return writer.reserve(bytes); });
      blocks.at(message)(RL_INFO) = message;
      each_half(writer.data(), bytes, [&](auto& half) { half(RL_INFO) = message; });
      writer.publish({0, 0, bytes, 0}, bytes, true);
    }
    await([&] { return writer.refresh_credit(), writer.credit() == writer.position(); });
    for (size_t message = 0; message < kSizes.size(); ++message)
      blocks.at(writer.take_returned())(RL_INFO) = 0;
  }

  void read() {
    Reader reader(box, lease, 0);
    BoxStamp stamp(0);
    RL_ASSERT(!Reader(old_box, old_lease, 0).peek(stamp));

    for (size_t message = 0; message < kSizes.size(); ++message) {
      await([&] { return reader.peek(stamp); });
      RL_ASSERT(stamp.body_bytes() == kSizes.at(message));
      each_half(reader.data(), stamp.body_bytes(), [&](auto& half) { RL_ASSERT(half(RL_INFO) == message); });
      RL_ASSERT(blocks.at(message)(RL_INFO) == message);
      BoxStamp next(0);
      if (const std::byte* behind = reader.peek_behind(stamp, next)) {
        RL_ASSERT(message + 1 < kSizes.size() && next.body_bytes() == kSizes.at(message + 1));
        each_half(behind, next.body_bytes(), [&](auto& half) { RL_ASSERT(half(RL_INFO) == message + 1); });
      }
      blocks.at(kSizes.size() + message)(RL_INFO) = 1;
      reader.give_back(static_cast<uint32_t>(kSizes.size() + message));
      reader.pop(stamp);
    }
  }
};

// One sender's messages go by the box while it has room and else by the list, beside another sender's.
struct BoxAndList : rl::test_suite<BoxAndList, 3> {
  static constexpr uint16_t kMessages = 6;
  struct Element {
    QueueLink<Memory> next;
    rl::var<uint16_t> sequence;
  };
  SmallBox box;
  SmallBox::Lease lease;
  Writer writer{box};
  std::array<Element, 2 + kMessages> elements;  // 1 is the other sender's.
  QueueEnds<Memory> list;

  void thread(unsigned index) {
    const auto link_at = [this](Offset offset) -> QueueLink<Memory>& {
      return elements.at(static_cast<size_t>(offset)).next;
    };
    PairOrder order;
    if (index == 2) return list.push(Offset{1}, link_at);
    for (uint16_t message = 0; index == 0 && message < kMessages; ++message) {
      if (rl::rand(4) != 0 && writer.reserve(kCellDataBytes)) {
        writer.publish({message, 0, 0, order.advance()}, kCellDataBytes, true);
      } else {
        elements.at(2U + message).sequence(RL_INFO) = order.advance();
        list.push(Offset{2U + message}, link_at);
      }
    }

    Reader reader(box, lease, 0);
    QueueConsumer<Memory> consumer(list);
    Offset listed = Offset::none;
    for (uint16_t message = 0; index == 1 && message < kMessages; ++message, order.advance()) {
      await([&] {
        if (listed == Offset::none || listed == Offset{1}) listed = consumer.pop(link_at);
        const auto element = static_cast<size_t>(listed);
        if (element > 1 && order.is_due(elements.at(element).sequence(RL_INFO))) {
          RL_ASSERT(element == 2U + message);
          listed = Offset::none;
          return true;
        }
        BoxStamp stamp(0);
        if (!order.is_due_in(reader, stamp)) {
          RL_ASSERT(element <= 1);  // Else a rank could nap on a message that it has.
          return false;
        }
        RL_ASSERT(stamp.label() == message);
        reader.pop(stamp);
        return true;
      });
    }
  }
};

// The favoured thread goes in and out while another comes for the first time.
template <bool kFencesAllThreads>
struct SecondThread : rl::test_suite<SecondThread<kFencesAllThreads>, 2> {
  Bias<Memory> bias;
  rl::mutex ordinary;
  rl::var<int> guarded;

  SecondThread() {
    guarded(RL_INFO) = 0;
    bias.favour(1);
  }

  void thread(unsigned index) {
    for (int turn = 0; turn < 2; ++turn) {
      if (bias.try_enter(index + 1)) {
        rl::yield(1, RL_INFO);
        guarded(RL_INFO) += 1;
        bias.leave();
        continue;
      }
      ordinary.lock(RL_INFO);
      bias.end([] { kFencesAllThreads ? rl::systemwide_fence(RL_INFO) : void(); },
               [](auto done) { await(done); });
      guarded(RL_INFO) += 1;
      ordinary.unlock(RL_INFO);
    }
  }
};

// Exactly one side does the work, and the owner sees it done.
struct Help : rl::test_suite<Help, 2> {
  Offer<Memory> offer;
  rl::var<int> copies;

  Help() {
    copies(RL_INFO) = 0;
    offer.open(7);
  }

  void thread(unsigned index) {
    if (index == 1) {
      RL_ASSERT(!offer.accept(6));
      if (!offer.accept(7)) return;
      copies(RL_INFO) += 1;
      return offer.finish(7, true);
    }
    if (offer.withdraw(7)) {
      copies(RL_INFO) += 1;
    } else {
      await([&] { return offer.state() == OfferState::done; });
    }
    RL_ASSERT(copies(RL_INFO) == 1);
  }
};

// Two slots for two readers, who read them in opposite orders. The writer uses each again once both have.
struct CollectiveSlots : rl::test_suite<CollectiveSlots, 3> {
  static constexpr uint64_t kFrames = 4;
  std::array<CollectiveSlot<Memory>, 2> slots;
  std::array<SlotAcks<Memory>, 2> acks;
  std::array<rl::var<uint64_t>, 2> data;

  void thread(unsigned index) {
    uint64_t expected_acks = 0;
    for (uint64_t turn = 0; turn < kFrames; ++turn) {
      const uint64_t frame = index == 1 ? turn ^ 1 : turn;
      const size_t slot = frame % 2;
      if (index == 2) {
        for (const auto& its : acks) await([&] { return ((its.bits() ^ expected_acks) >> slot & 1) == 0; });
        expected_acks ^= uint64_t{1} << slot;
        data.at(slot)(RL_INFO) = frame;
        slots.at(slot).publish(frame + 1);
      } else {
        await([&] { return slots.at(slot).shows(frame + 1); });
        RL_ASSERT(data.at(slot)(RL_INFO) == frame);
        acks.at(index).flip(slot);
      }
    }
  }
};

// A sleeper that never times out once settled, so a lost wake-up is a deadlock. An unsettled nap lasts until
// every store in flight has landed, which Relacy calls a system-wide fence.
template <bool kHasShortNap>
struct Waking : rl::test_suite<Waking<kHasShortNap>, 3> {
  Doorbell<Memory> bell;
  std::array<Memory::Atomic<uint64_t>, 2> messages;
  rl::mutex kernel;
  rl::condition_variable futex;

  void thread(unsigned index) {
    if (index < 2) {
      messages.at(index).store(1, std::memory_order_relaxed);
      if (!bell.ring()) return;
      kernel.lock(RL_INFO);
      futex.notify_all(RL_INFO);
      return kernel.unlock(RL_INFO);
    }
    Sleeper<Memory> sleeper;
    while (messages[0].load(std::memory_order_relaxed) + messages[1].load(std::memory_order_relaxed) != 2) {
      sleeper.nap(bell, [&](uint32_t armed, bool is_settled) {
        if (!is_settled && kHasShortNap) return rl::systemwide_fence(RL_INFO);
        kernel.lock(RL_INFO);
        while (bell.word.fetch_or(0, std::memory_order_relaxed) == armed) futex.wait(kernel, RL_INFO);
        kernel.unlock(RL_INFO);
      });
      rl::yield(1, RL_INFO);
    }
  }
};

// Checks the scenario as shipped, then with each of its orderings weakened in turn.
template <class Scenario>
void check_every_ordering(const char* header) {
  orderings = {};
  ASSERT_TRUE(holds<Scenario>(kIterations));
  const Orderings shipped = orderings;

  size_t lines_with_orderings = 0;
  std::ifstream source(std::filesystem::path(SM_LL_SOURCE_DIR) / "queues" / header);
  for (std::string line; std::getline(source, line);) {
    const size_t at = line.find("std::memory_order_");
    if (at != std::string::npos && line.find("relaxed", at) == std::string::npos) ++lines_with_orderings;
  }
  EXPECT_EQ(shipped.seen_count, lines_with_orderings) << "the scenario misses an ordering in " << header;

  for (const Site& site : std::span(shipped.seen).first(shipped.seen_count)) {
    const auto weaker = site.order == std::memory_order_acq_rel
                            ? std::vector{std::memory_order_acquire, std::memory_order_release}
                            : std::vector{std::memory_order_relaxed};
    for (const std::memory_order order : weaker) {
      orderings.weakened = {site.file, site.line, order};
      EXPECT_FALSE(holds<Scenario>(kIterations)) << site.file << ":" << site.line << " could be weaker";
    }
  }
}

TEST(Model, LinkedQueue) { check_every_ordering<FragmentsAndAcks>("linked_queue.hpp"); }
TEST(Model, FastBox) { check_every_ordering<Box>("fast_box.hpp"); }
TEST(Model, BoxAndListKeepAPairsOrder) {
  orderings = {};
  EXPECT_TRUE(holds<BoxAndList>(kIterations));
}
TEST(Model, BiasedLock) { check_every_ordering<SecondThread<true>>("biased_lock.hpp"); }
TEST(Model, BiasedLockNeedsItsFence) {
  orderings = {};
  EXPECT_FALSE(holds<SecondThread<false>>(kIterations));
}
TEST(Model, Offer) { check_every_ordering<Help>("offer.hpp"); }
TEST(Model, CollectiveSlot) { check_every_ordering<CollectiveSlots>("collective_slot.hpp"); }
TEST(Model, Doorbell) { check_every_ordering<Waking<true>>("doorbell.hpp"); }
TEST(Model, DoorbellNeedsItsShortNap) {
  orderings = {};
  EXPECT_FALSE(holds<Waking<false>>(kIterations));
}

}  // namespace
}  // namespace sm_ll::model
