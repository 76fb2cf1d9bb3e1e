#include <gtest/gtest.h>

#include "coll_sm/collective_buffer.hpp"

namespace sm_ll::coll {
namespace {

using Room = CollectiveBuffer::Room;

class LateReader : public testing::Test {
 protected:
  static constexpr uint64_t kKey = 7;
  static constexpr LocalRank kReader = 1;
  struct alignas(kLinePair) Area {
    std::array<std::byte, size_t{32} << 10> bytes{};
  };

  Room write(size_t index, uint64_t key = kKey) {
    CollectiveBuffer::Reservation reservation;
    return writer_.reserve(key, index, 0, {&kReader, 1}, reservation);
  }
  void read(uint64_t call) { reader_.acknowledge(0, reader_.slot_of(0, {call, 0})); }

  // Once its patience is over: how many frames go as messages before the writer waits again.
  size_t fall_backs() {
    writer_.give_up_waiting();
    size_t count = 0;
    while (count < 100'000 && write(0) == Room::none) ++count;
    return count;
  }

 private:
  std::array<Area, 2> areas_;
  Mailbox mailbox_{};
  Distance distance_;
  Lock lock_;
  std::vector<CollectiveBuffer::Peer> peers_{{areas_[0].bytes.data(), &mailbox_, &distance_},
                                             {areas_[1].bytes.data(), &mailbox_, &distance_}};
  CollectiveBuffer writer_{peers_, 0, sizeof(Area), lock_};
  CollectiveBuffer reader_{peers_, kReader, sizeof(Area), lock_};
};

TEST_F(LateReader, HoldsUpOnlyItsOwnCommunicator) {
  ASSERT_EQ(write(0), Room::reserved);
  EXPECT_EQ(write(0), Room::soon);
  EXPECT_EQ(write(0, kKey + 1), Room::none);
}

TEST_F(LateReader, GetsMoreMessagesAfterEachWaitUntilItReads) {
  ASSERT_EQ(write(0), Room::reserved);
  EXPECT_EQ(fall_backs(), 64U);
  EXPECT_EQ(fall_backs(), 256U);
  EXPECT_EQ(fall_backs(), 1024U);
  read(0);
  ASSERT_EQ(write(0), Room::reserved);
  EXPECT_EQ(fall_backs(), 64U);
}

}  // namespace
}  // namespace sm_ll::coll
