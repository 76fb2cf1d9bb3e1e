// Times the shipped queues and the pool, beside a FIFO per peer and a locked list.
#include <benchmark/benchmark.h>

#include <deque>
#include <mutex>
#include <thread>

#include "allocator/pool.hpp"
#include "queues/fast_box.hpp"

namespace sm_ll {
namespace {

// Each inbox has push(sender), which a sender calls only after its last message was taken, and pop().
class LinkedInbox {
 public:
  explicit LinkedInbox(size_t senders) : fragments_(senders + 1) {}
  void push(size_t sender) { ends_.push(Offset{sender + 1}, link_at()); }
  bool pop() { return consumer_.pop(link_at()) != Offset::none; }
  static size_t shared_bytes(size_t) { return sizeof(QueueEnds<>); }

 private:
  struct LinkAt {
    Fragment* fragments;
    QueueLink<>& operator()(Offset offset) const { return fragments[static_cast<size_t>(offset)].next; }
  };
  LinkAt link_at() { return {fragments_.data()}; }

  alignas(kLinePair) QueueEnds<> ends_{};
  alignas(kLinePair) std::vector<Fragment> fragments_;
  alignas(kLinePair) QueueConsumer<> consumer_{ends_};
};

// A fast box for every peer: quick for two ranks, but its memory and its polling grow with the node.
class FifoPerPeer {
 public:
  explicit FifoPerPeer(size_t senders) : fifos_(senders) {
    for (Fifo& fifo : fifos_) {
      fifo.writer = BoxWriter<>(fifo.box);
      fifo.reader = BoxReader<>(fifo.box, lease_, 0);
    }
  }
  void push(size_t sender) {
    if (fifos_[sender].writer.reserve(0)) fifos_[sender].writer.publish({0, 0, 0, 0}, 0, false);
  }
  bool pop() {
    for (Fifo& fifo : fifos_) {
      if (BoxStamp stamp(0); fifo.reader.peek(stamp)) {
        fifo.reader.pop(stamp);
        return true;
      }
    }
    return false;
  }
  static size_t shared_bytes(size_t senders) { return senders * sizeof(FastBox<>); }

 private:
  struct Fifo {
    FastBox<> box{};
    alignas(kLinePair) BoxWriter<> writer;
    alignas(kLinePair) BoxReader<> reader;
  };
  FastBox<>::Lease lease_ = 0;
  std::vector<Fifo> fifos_;
};

class LockedList {
 public:
  explicit LockedList(size_t) {}
  void push(size_t sender) {
    const std::lock_guard guard(mutex_);
    senders_.push_back(sender);
  }
  bool pop() {
    const std::lock_guard guard(mutex_);
    if (senders_.empty()) return false;
    senders_.pop_front();
    return true;
  }
  static size_t shared_bytes(size_t) { return sizeof(LockedList); }

 private:
  alignas(kLinePair) std::mutex mutex_;
  std::deque<size_t> senders_;
};

// Two busy ranks on a node of the given size. One iteration is a round trip.
template <class Inbox>
void round_trip(benchmark::State& state) {
  const auto ranks = static_cast<size_t>(state.range(0));
  Inbox here(ranks);
  Inbox there(ranks);
  const std::jthread echo([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (there.pop()) here.push(ranks - 1);
    }
  });
  for ([[maybe_unused]] auto turn : state) {
    there.push(ranks - 1);
    while (!here.pop()) {
    }
  }
  state.counters["bytes_per_rank"] = static_cast<double>(Inbox::shared_bytes(ranks));
}

template <class Inbox>
void empty_poll(benchmark::State& state) {
  Inbox inbox(static_cast<size_t>(state.range(0)));
  for ([[maybe_unused]] auto turn : state) benchmark::DoNotOptimize(inbox.pop());
}

void pool_take_and_give_back(benchmark::State& state) {
  const auto bytes = static_cast<size_t>(state.range(0));
  Pool pool(Offset{kCacheLine}, {.fragments = 1024, .lines = 640, .blocks = 20, .block_bytes = 8192}, 256);
  Holdings held;
  for ([[maybe_unused]] auto turn : state) {
    Offset body = pool.find_lines(held, bytes);
    pool.take_lines(held, body, bytes);
    benchmark::DoNotOptimize(body);
    pool.give_back_lines(held, body, bytes);
  }
}

void node_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->ArgName("ranks")->Arg(2)->Arg(16)->Arg(256);
}

BENCHMARK(round_trip<LinkedInbox>)->Apply(node_sizes);
BENCHMARK(round_trip<FifoPerPeer>)->Apply(node_sizes);
BENCHMARK(round_trip<LockedList>)->Apply(node_sizes);
BENCHMARK(empty_poll<LinkedInbox>)->Apply(node_sizes);
BENCHMARK(empty_poll<FifoPerPeer>)->Apply(node_sizes);
BENCHMARK(empty_poll<LockedList>)->Apply(node_sizes);
BENCHMARK(pool_take_and_give_back)->ArgName("bytes")->Arg(8)->Arg(4096);

}  // namespace
}  // namespace sm_ll
