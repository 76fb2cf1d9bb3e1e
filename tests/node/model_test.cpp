// The lock-free structures under a weak-memory model checker.
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "queues/bulletin.hpp"
#include "queues/doorbell.hpp"
#include "queues/fast_box.hpp"
#include "queues/linked_queue.hpp"
#include "queues/offer.hpp"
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

// Messages that take half a cell, a whole one and the spill, for more than two laps of both rings.
struct Box : rl::test_suite<Box, 2> {
  static constexpr std::array<uint16_t, 9> kSizes{8, 64, 128, 40, 0, 100, 128, 8, 40};
  Memory::Atomic<uint64_t> credit;
  std::array<BoxCell<Memory>, 2> cells;
  std::array<std::byte, 256> spill{};
  std::array<rl::var<size_t>, 8> parts;  // What the halves of the cells and the lines of the spill hold.

  template <class Visit>
  void each_part(BoxPlace place, size_t bytes, Visit&& visit) {
    size_t half = 0;
    while (place.head != cells.at(half / 2).halves[half % 2].data) ++half;
    visit(parts.at(half));
    if (place.body == place.head && bytes > BoxCell<Memory>::kHalfDataBytes) visit(parts.at(half + 1));
    for (size_t at = 0; place.body != place.head && at < bytes; at += kCacheLine) {
      visit(parts.at(4 + (static_cast<size_t>(place.body - spill.data()) + at) / kCacheLine));
    }
  }

  void thread(unsigned index) {
    const BoxView<Memory> view{&credit, cells.data(), spill.data(), 2, 256};
    BoxWriter<Memory> writer(view);
    BoxReader<Memory> reader(view);
    for (size_t message = 0; message < kSizes.size(); ++message) {
      const uint16_t bytes = kSizes.at(message);
      if (index == 0) {
        await([&] { return writer.reserve(0, bytes, 0); });
        each_part(writer.place(0, bytes), bytes, [&](auto& part) { part(RL_INFO) = message; });
        writer.publish({0, 0, bytes, 0}, true);
        continue;
      }
      BoxStamp stamp(0);
      await([&] {
        stamp = reader.peek();
        if (!reader.is_new(stamp)) return false;
        if (stamp.is_filler()) reader.pop(stamp);
        return !stamp.is_filler();
      });
      RL_ASSERT(stamp.body_bytes() == bytes);
      each_part(reader.front(stamp), bytes, [&](auto& part) { RL_ASSERT(part(RL_INFO) == message); });
      reader.pop(stamp);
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

// One shelf serves two communicators in turn, each at the same step and with a reader of its own. A third
// reader of the first communicator is not meant, and keeps looking for a step that only the second reaches.
struct Shelf : rl::test_suite<Shelf, 4> {
  Tenancy<Memory> tenancy;
  std::array<Notice<Memory>, 1> notices;
  std::array<Receipt<Memory>, 2> receipts;
  rl::var<uint64_t> data;

  void thread(unsigned index) {
    if (index == 3) {
      for (int look = 0; look < 3; ++look) RL_ASSERT(!tenancy.shows(1, notices[0], 2));
    } else if (index == 2) {
      write();
    } else {
      for (uint64_t step = 1; step <= index + 1; ++step) {
        await([&] { return tenancy.shows(index + 1, notices[0], step); });
        RL_ASSERT(data(RL_INFO) == index + step);
        receipts.at(index).sign(index + step);
      }
    }
  }

  void write() {
    for (uint64_t reader = 0; reader < 2; ++reader) {
      tenancy.lend(reader + 1, notices);
      for (uint64_t step = 1; step <= reader + 1; ++step) {
        data(RL_INFO) = reader + step;
        notices[0].publish(step);
        await([&] { return receipts.at(reader).last_signed() == reader + step; });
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
TEST(Model, Offer) { check_every_ordering<Help>("offer.hpp"); }
TEST(Model, Bulletin) { check_every_ordering<Shelf>("bulletin.hpp"); }
TEST(Model, Doorbell) { check_every_ordering<Waking<true>>("doorbell.hpp"); }
TEST(Model, DoorbellNeedsItsShortNap) { EXPECT_FALSE(holds<Waking<false>>(kIterations)); }

}  // namespace
}  // namespace sm_ll::model
