// paths_sa_packets [NODES [RANKS_PER_NODE]]
// The packets that the SA sends and receives for a ring job and an all-to-all job, under three policies.
#include <cstdio>

#include "bench/paths/simulated_node.hpp"

using namespace sm_ll::paths;

namespace {

constexpr std::size_t kIdleHours = 24;
constexpr std::size_t kReloadsPerHour = 4;

// The other nodes that one rank sends to, in order, and how many ranks it sends to on each.
struct Peers {
  std::vector<std::size_t> nodes;
  std::size_t ranks_on_each = 1;
};

struct Shape {
  std::size_t nodes;
  std::size_t ranks;
};

Peers ring(Shape shape, std::size_t node, std::size_t rank) {
  Peers peers;
  if (rank == 0) peers.nodes.push_back((node + shape.nodes - 1) % shape.nodes);
  if (rank == shape.ranks - 1) peers.nodes.push_back((node + 1) % shape.nodes);
  return peers;
}

Peers all_to_all(Shape shape, std::size_t node, std::size_t) {
  Peers peers{{}, shape.ranks};
  for (std::size_t step = 1; step < shape.nodes; ++step) peers.nodes.push_back((node + step) % shape.nodes);
  return peers;
}

// Each rank looks up its peers with as many misses open as a client allows. Returns the packets.
std::size_t run_job(SimulatedNode& node, const std::vector<Peers>& ranks) {
  const std::size_t before = node.packets;
  std::vector<std::size_t> next(ranks.size());
  std::vector<std::size_t> open(ranks.size());
  for (bool waiting = true; waiting;) {
    waiting = false;
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      while (next[rank] < ranks[rank].nodes.size() && open[rank] < kRequestWindow) {
        const PathKey key = node.key_to(ranks[rank].nodes[next[rank]++]);
        if (!node.writer.table().find(key).empty()) continue;
        node.cache.on_request({0, rank}, Message(Verb::kResolve, key), node.now);
        ++open[rank];
      }
      waiting |= open[rank] > 0;
    }
    if (waiting) node.step(kNever);
    for (const auto& [who, answer] : std::exchange(node.answers, {})) {
      if (answer.verb != Verb::kPublished) throw std::runtime_error("a rank got no path");
      --open[who.client];
    }
  }
  return node.packets - before;
}

void compare(const char* job, Shape shape, Peers (*peers_of)(Shape, std::size_t, std::size_t)) {
  std::size_t connections = 0;
  std::size_t start = 0;
  std::size_t first = 0;
  std::size_t second = 0;
  std::size_t idle = 0;
  for (std::size_t host = 0; host < shape.nodes; ++host) {
    std::vector<Peers> ranks;
    for (std::size_t rank = 0; rank < shape.ranks; ++rank) {
      const Peers& peers = ranks.emplace_back(peers_of(shape, host, rank));
      connections += peers.nodes.size() * peers.ranks_on_each;
    }
    SimulatedNode node(host, shape.nodes);
    node.run_for(std::chrono::seconds(10));
    start += node.packets;
    first += run_job(node, ranks);
    second += run_job(node, ranks);
    const std::size_t before = node.packets;
    node.run_for(std::chrono::hours(kIdleHours));
    idle += node.packets - before;
  }
  connections /= 2;  // only the end that connects resolves a route

  const std::size_t reload = shape.nodes * table_packets(shape.nodes);
  const char* row = "| %s | %s | %zu | %zu | %zu | %zu | %s |\n";
  std::printf(row, job, "no cache", 0UL, 2 * connections, 2 * connections, 0UL, "extrapolated");
  std::printf(row, job, "timed reload", reload, 0UL, 0UL, kReloadsPerHour * reload, "extrapolated");
  std::printf(row, job, "sm_ll-paths", start, first, second, idle / kIdleHours, "counted");
}

}  // namespace

int main(int argc, char** argv) {
  const Shape shape{argc > 1 ? std::strtoul(argv[1], nullptr, 10) : 1000,
                    argc > 2 ? std::strtoul(argv[2], nullptr, 10) : 32};
  if (shape.nodes < 3 || shape.nodes > 49151 || shape.ranks < 1 || shape.ranks > 512) {
    std::fprintf(stderr, "usage: %s [NODES, 3 to 49151 [RANKS_PER_NODE, 1 to 512]]\n", argv[0]);
    return 2;
  }
  std::printf("SA packets, both ways, for %zu nodes of %zu ranks\n\n", shape.nodes, shape.ranks);
  std::puts("| Job | Policy | Daemons start | First job | Second job | Idle hour | Figures |");
  std::puts("|---|---|--:|--:|--:|--:|---|");
  compare("ring", shape, ring);
  compare("all-to-all", shape, all_to_all);
  std::puts(
      "\nCounted: every query of every node's cache, run on simulated time against a stand-in SA.\n"
      "Extrapolated: one Get for each connection; one table for each node every 15 minutes.\n"
      "In all rows a Get is two packets, and a table's RMPP packets are worked out from its length.");
}
