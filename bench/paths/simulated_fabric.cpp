#include "bench/paths/simulated_fabric.hpp"

#include <queue>

namespace sm_ll::paths {
namespace {

// Looks up a run of nodes, with as many misses open as a client allows.
struct Rank {
  std::size_t next = 0;  // counted on from its own node
  std::size_t end = 0;
  std::size_t open = 0;
};

std::vector<Rank> make_ranks(SimulatedFabric::Pattern pattern, std::size_t count, std::size_t nodes) {
  if (pattern == SimulatedFabric::Pattern::kRing) return {{1, 2}, {nodes - 1, nodes}};
  return {count, Rank{1, nodes}};
}

}  // namespace

SimulatedFabric::SimulatedFabric(std::size_t nodes, Duration table_time) : sa_(table_time) {
  for (std::size_t host = 0; host < nodes; ++host) {
    SimulatedNode& node = nodes_.emplace_back(host, nodes);
    node.shared_sa = &sa_;
    node.port.pkeys.push_back(kPartition);
    node.cache.on_port_state(node.port, node.now);
  }
}

SimulatedFabric::Cost SimulatedFabric::start_daemons() { return idle_for({}); }

SimulatedFabric::Cost SimulatedFabric::idle_for(Duration time) {
  return run([](std::size_t) { return false; }, time);
}

SimulatedFabric::Cost SimulatedFabric::restart_sm() {
  for (SimulatedNode& node : nodes_) {
    std::ranges::rotate(node.lids, node.lids.begin() + 1);
    node.subscribed = false;
    node.port.lid = static_cast<std::uint16_t>(node.lids[host_of(node.port.gid)]);
    node.cache.on_port_state(node.port, node.now);
  }
  return idle_for({});
}

SimulatedFabric::Cost SimulatedFabric::run_job(Pattern pattern, std::size_t ranks_per_node,
                                               std::uint16_t pkey) {
  std::vector ranks(nodes_.size(), make_ranks(pattern, ranks_per_node, nodes_.size()));
  std::set<PathKey> fallbacks;
  Cost cost = run([&](std::size_t host) {
    SimulatedNode& node = nodes_[host];
    for (const auto& [who, answer] : std::exchange(node.answers, {})) {
      if (answer.verb != Verb::kPublished) fallbacks.insert(answer.key());
      --ranks[host][who.client].open;
    }
    bool waiting = false;
    for (std::size_t client = 0; Rank& rank : ranks[host]) {
      for (; rank.next < rank.end && rank.open < kRequestWindow; ++rank.next) {
        const PathKey key = node.key_to((host + rank.next) % nodes_.size(), pkey);
        if (!node.writer.table().find(key).empty()) continue;
        node.cache.on_request({0, client}, Message(Verb::kResolve, key), node.now);
        ++rank.open;
      }
      waiting |= rank.open > 0;
      ++client;
    }
    return waiting;
  });
  cost.fallbacks = fallbacks.size();
  return cost;
}

// The node with the earliest event always goes next, so the SA gets its queries in the order of time.
SimulatedFabric::Cost SimulatedFabric::run(const Ranks& ranks, Duration min_time) {
  using Event = std::pair<Time, std::size_t>;
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events;
  const Time start = nodes_.front().now;
  std::set<std::size_t> busy;
  for (std::size_t host = 0; host < nodes_.size(); ++host) {
    events.emplace(start, host);
    busy.insert(host);
  }

  Time now = start;
  while (!busy.empty() || events.top().first < start + min_time) {
    const std::size_t host = events.top().second;
    now = events.top().first;
    events.pop();
    SimulatedNode& node = nodes_[host];
    node.move_to(now);
    const bool waiting = ranks(host);
    const Time next = node.next_event();
    events.emplace(node.answers.empty() ? next : now, host);
    const PortStatus status = node.cache.status();
    if (waiting || status.pending > 0 || !status.subscribed || node.awaits_reply()) {
      busy.insert(host);
    } else {
      busy.erase(host);
    }
  }

  now = std::max(now, start + min_time);
  Cost cost{.time = now - start, .sa = std::exchange(sa_.load, {})};
  for (SimulatedNode& node : nodes_) {
    node.now = now;
    node.queries = {};
    cost.packets += std::exchange(node.packets, 0);
  }
  return cost;
}

std::size_t SimulatedFabric::true_records(std::uint16_t pkey) const {
  std::size_t count = 0;
  for (const SimulatedNode& node : nodes_) {
    for (std::size_t host = 0; host < nodes_.size(); ++host) {
      const Table::Paths paths = node.writer.table().find(node.key_to(host, pkey));
      if (host_gid(host) == node.port.gid || paths.empty()) continue;
      count += be16toh(paths[0].dlid_be) == node.lids[host] ? 1U : 0U;
    }
  }
  return count;
}

}  // namespace sm_ll::paths
