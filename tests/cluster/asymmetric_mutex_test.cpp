#include "btl_openib/asymmetric_mutex.hpp"

#include <gtest/gtest.h>

#include <thread>
#include <vector>

namespace sm_ll::openib {
namespace {

TEST(AsymmetricMutex, LosesNoIncrementWithOrWithoutThreads) {
  for (const bool threads : {false, true}) {
    AsymmetricMutex mutex(threads);
    volatile uint64_t total = 0;
    std::atomic<uint64_t> expected = 0;
    const auto add_slowly = [&] {
      const uint64_t before = total;
      for (int turn = 0; turn < 50; ++turn) total = before;
      total = before + 1;
      ++expected;
    };
    std::vector<std::jthread> application;
    while (application.size() < (threads ? 2 : 1)) {
      application.emplace_back([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) {
          const std::scoped_lock lock(mutex);
          add_slowly();
        }
      });
    }
    for (int round = 0; round < 300; ++round) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      const AsymmetricMutex::HelperLock lock(mutex);
      add_slowly();
    }
    application.clear();
    EXPECT_EQ(uint64_t{total}, expected);
  }
}

}  // namespace
}  // namespace sm_ll::openib
