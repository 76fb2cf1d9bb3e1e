// A node whose ranks live in this process: as threads, or polled in turn by one.
#pragma once

#include <gtest/gtest.h>

#include <thread>

#include "channel/progress/waiter.hpp"
#include "channel/rendezvous/rendezvous.hpp"

namespace sm_ll::test {

inline std::byte pattern_byte(size_t seed, size_t index) {
  return static_cast<std::byte>((seed * 131 + index * 7 + index / 251) & 0xff);
}

inline std::vector<std::byte> pattern(size_t seed, size_t bytes) {
  std::vector<std::byte> data(bytes);
  for (size_t index = 0; index < bytes; ++index) data[index] = pattern_byte(seed, index);
  return data;
}

inline NodeSettings full_node(const char* name = "amd:128") {
  return {.made_up_node = MadeUpNode::parse(name)};
}

struct Rank final : Outside, Handler {
  Rank(const ModexRecord& record, const NodeSettings& settings) : node(record, settings, counters) {
    node.listen(Kind::btl, *this);
  }

  void progress() override {}
  bool progress_and_report() override { return false; }
  bool has_other_transports() const override { return false; }
  void receive(Endpoint& from, const Message& message) override {
    ++received;
    if (on_message) on_message(from, message);
  }

  template <class Done>
  void wait_until(Done&& done) {
    waiter.wait_until(Awaited::any_local_rank, done);
  }

  template <MessageHead Head>
  bool try_send(Endpoint& to, const Head& head, std::span<const std::byte> body = {}) {
    const std::lock_guard guard(node.lock());
    Sender* sender = node.backlog().clear_path(to);
    const auto fill = [&](std::byte* place, Stores stores) {
      copy_bytes(place, body.data(), body.size(), stores);
    };
    return sender != nullptr && sender->try_send(to, {Kind::btl, 0}, head_bytes(head), body.size(), fill);
  }

  void take_all() {
    while (node.poll_everywhere() != 0) {
    }
  }

  Endpoint& peer(size_t rank) { return node.endpoints()[rank]; }
  size_t index() const { return node.local_rank(); }

  Counters counters;
  Node node;
  Rendezvous rendezvous{node};
  Waiter waiter{node, *this};
  size_t received = 0;
  std::function<void(Endpoint&, const Message&)> on_message;
};

class Ranks {
 public:
  explicit Ranks(size_t count, const NodeSettings& settings = {}, ModexRecord record = {}) {
    record.wants_collectives = true;
    record.ranks_on_node = static_cast<uint32_t>(count);
    std::vector<ModexRecord> records;
    records.reserve(count);
    for (size_t index = 0; index < count; ++index) {
      records.push_back(ranks_.emplace_back(std::make_unique<Rank>(record, settings))->node.record());
    }
    for (const auto& rank : ranks_) {
      rank->node.join(records);
      rank->waiter.start();
    }
  }

  Rank& operator[](size_t index) { return *ranks_[index]; }
  size_t size() const { return ranks_.size(); }

  // So many empty messages, each taken at once.
  void talk(size_t from, size_t to, int messages) {
    for (int sent = 0; sent < messages; ++sent) {
      ASSERT_TRUE(ranks_[from]->try_send(ranks_[from]->peer(to), NoHead{}));
      ranks_[to]->take_all();
    }
  }

  template <class Body>
  void run(Body&& body) {
    std::vector<std::jthread> threads;
    threads.reserve(ranks_.size());
    for (const auto& rank : ranks_) threads.emplace_back([&] { body(*rank); });
  }

 private:
  std::vector<std::unique_ptr<Rank>> ranks_;
};

}  // namespace sm_ll::test
